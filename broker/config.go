package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"

	"lifeboat/broker/cluster"
)

// DefaultListen is where a broker listens unless told otherwise.
const DefaultListen = "127.0.0.1:9092"

// Config configures a broker. Paths in it are used as they stand.
type Config struct {
	Data           string            `yaml:"data" required:"true" path:"true" doc:"The folder that holds the broker's data. It is made if missing."`
	Listen         string            `yaml:"listen" doc:"The host:port to listen on; 127.0.0.1:9092 by default. Port 0 picks a free one."`
	Advertise      string            `yaml:"advertise" doc:"The host:port that clients are told to connect to, if it is not the one that they reach the broker on."`
	Fsync          *bool             `yaml:"fsync" doc:"Acknowledge a write only once it is on the disk. True by default; with false, a power loss can take the latest writes."`
	TLS            *TLS              `yaml:"tls" doc:"Accept only TLS connections."`
	Users          []User            `yaml:"users" doc:"Require SASL (PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512) as one of these users, or of those added with Kafka's tools."`
	Admins         []string          `yaml:"admins" doc:"Turn ACLs on. These users, or certificate subjects, may do everything; all others only what an ACL allows."`
	AllowAnonymous bool              `yaml:"allow_anonymous" doc:"Allow listening beyond loopback with neither users nor client certificates."`
	Settings       map[string]string `yaml:"settings" doc:"Broker settings under Kafka's names, such as log.retention.ms or num.partitions."`

	Node   int32            `yaml:"node" doc:"This node's id in a cluster: one of those in peers."`
	Peers  map[int32]string `yaml:"peers" doc:"Form a cluster. For each node's id, the host:port where it hears from the others."`
	Secret string           `yaml:"secret" secret:"true" doc:"What the nodes of a cluster prove to each other: the same 16 or more random characters on each."`

	// Logger is slog's default if nil.
	Logger *slog.Logger `yaml:"-"`
}

// TLS is the broker's side of TLS.
type TLS struct {
	CertFile     string `yaml:"cert_file" required:"true" path:"true" doc:"The broker's PEM certificate chain."`
	KeyFile      string `yaml:"key_file" required:"true" path:"true" doc:"The PEM private key of cert_file."`
	ClientCAFile string `yaml:"client_ca_file" path:"true" doc:"Require client certificates signed by one of these PEM certificates."`
}

// User may log in with SASL.
type User struct {
	Name     string `yaml:"name" required:"true" doc:"The user's name. ACLs know it as User:NAME."`
	Password string `yaml:"password" required:"true" secret:"true" doc:"The user's password."`
}

// Validate reports settings that cannot work, without touching files or the network.
func (c Config) Validate() error {
	if c.Data == "" {
		return errors.New("the broker needs a data folder")
	}
	return cmp.Or(c.validateServing(), c.validateCluster())
}

func (c Config) validateCluster() error {
	const shortestSecret = 16
	if len(c.Peers) == 0 && c.Node == 0 {
		return nil
	}
	if c.Peers[c.Node] == "" {
		return fmt.Errorf("node %d is not in peers; a node of a cluster needs its id, and peers with an entry for every node", c.Node)
	}
	needsSecret, taken := c.authenticates(), map[string]bool{}
	for id, address := range c.Peers {
		host, port, err := splitAddress(address)
		if err != nil || id < 0 || port == 0 || isUnspecified(host) || taken[address] {
			return fmt.Errorf("peers: %d=%s is not a node's id and a host:port of its own that the others can reach", id, address)
		}
		needsSecret, taken[address] = needsSecret || !isLoopback(host), true
	}
	if (needsSecret || c.Secret != "") && len(c.Secret) < shortestSecret {
		return fmt.Errorf("the nodes must prove themselves to each other; give each the same secret (--secret-file) of %d or more random characters", shortestSecret)
	}
	return nil
}

func (c Config) authenticates() bool {
	return len(c.Users) > 0 || c.TLS != nil && c.TLS.ClientCAFile != ""
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// withDefaults returns the settings, with a cluster's own defaults for replication.
func (c Config) withDefaults() map[string]string {
	settings := map[string]string{}
	if len(c.Peers) > 0 {
		settings["default.replication.factor"] = "3"
	}
	if len(c.Peers) > 2 {
		settings["min.insync.replicas"] = "2"
	}
	maps.Copy(settings, c.Settings)
	return settings
}

func (c Config) validateServing() error {
	host, _, err := splitAddress(c.listen())
	if err != nil {
		return fmt.Errorf("listen: %w", err)
	}
	if c.Advertise != "" {
		if host, port, err := splitAddress(c.Advertise); err != nil {
			return fmt.Errorf("advertise: %w", err)
		} else if port == 0 || isUnspecified(host) {
			return fmt.Errorf("advertise: clients cannot connect to %s; give a host and port that they can reach", c.Advertise)
		}
	}
	switch {
	case !c.authenticates() && !c.AllowAnonymous && !isLoopback(host):
		return fmt.Errorf("listening on %s would let anyone on the network read and delete all data; "+
			"configure users or client certificates, or set allow_anonymous (--allow-anonymous)", c.Listen)
	case len(c.Admins) > 0 && !c.authenticates():
		return errors.New("admins turns ACLs on, which need users or client certificates to tell clients apart")
	case c.TLS != nil && (c.TLS.CertFile == "" || c.TLS.KeyFile == ""):
		return errors.New("tls needs both cert_file and key_file")
	}
	return errors.Join(c.validateUsers(), c.validateSettings())
}

func (c Config) validateUsers() error {
	seen := map[string]bool{}
	for _, u := range c.Users {
		switch {
		case u.Name == "" || u.Password == "":
			return fmt.Errorf("user %q needs both a name and a password", u.Name)
		case seen[u.Name]:
			return fmt.Errorf("user %q is listed twice", u.Name)
		}
		seen[u.Name] = true
	}
	return nil
}

func (c Config) validateSettings() error {
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		setting, err := cluster.BrokerSetting(name)
		if err == nil {
			err = setting.Check(name, c.Settings[name])
		}
		if err != nil {
			return fmt.Errorf("settings: %w", err)
		}
	}
	return nil
}

func (c Config) listen() string { return cmp.Or(c.Listen, DefaultListen) }

func splitAddress(address string) (host string, port int32, err error) {
	host, portText, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return "", 0, fmt.Errorf("%q is not host:port, such as %s", address, DefaultListen)
	}
	return host, int32(number), nil
}

func isUnspecified(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

func (t *TLS) load() (*tls.Config, error) {
	certificate, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("load the broker's certificate %s and key %s: %w", t.CertFile, t.KeyFile, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if t.ClientCAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(t.ClientCAFile)
	if err != nil {
		return nil, fmt.Errorf("read client_ca_file: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("client_ca_file %s holds no PEM certificate", t.ClientCAFile)
	}
	return config, nil
}
