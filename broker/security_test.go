package broker

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/disk"
	"lifeboat/internal/kafkaclient"
	"lifeboat/internal/standby"
)

// certificates makes one self-signed certificate, which serves as authority, server and client.
func certificates(t *testing.T) *kafkaclient.TLS {
	key, dir := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), t.TempDir()
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "app"}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	write := func(kind string, der []byte) string {
		name := filepath.Join(dir, kind)
		check(t, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return name
	}
	cert := write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))
	return &kafkaclient.TLS{CAFile: cert, CertFile: cert, KeyFile: write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))}
}

func secured(t *testing.T, adjust func(*Config)) (*Broker, *logBuffer) {
	logs := &logBuffer{}
	config := testConfig(logs)
	adjust(&config)
	check(t, config.Validate())
	b := must(start(config, disk.NewMemory(), nil))
	t.Cleanup(func() { check(t, b.Close()) })
	return b, logs
}

func login(t *testing.T, b *Broker, tls *kafkaclient.TLS, sasl *kafkaclient.SASL) *kafkaclient.Client {
	client := must(kafkaclient.New(kafkaclient.Config{Brokers: []string{b.Addr()}, TLS: tls, SASL: sasl}, kgo.RequestRetries(0), kgo.RecordRetries(1)))
	t.Cleanup(client.Close)
	return client
}

func TestEachMechanismAcceptsOnlyTheRightPassword(t *testing.T) {
	t.Parallel()
	b, logs := secured(t, func(c *Config) { c.Users = []User{{"a=b,c", "right-password"}} })
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		check(t, login(t, b, nil, &kafkaclient.SASL{Mechanism: mechanism, Username: "a=b,c", Password: "right-password"}).Ping(t.Context()))
		for user, password := range map[string]string{"a=b,c": "wrong-password", "nobody": "right-password"} {
			if err := login(t, b, nil, &kafkaclient.SASL{Mechanism: mechanism, Username: user, Password: password}).Ping(t.Context()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
				t.Errorf("%s as %s: %v", mechanism, user, err)
			}
		}
	}
	equal(t, "a client without SASL is refused", login(t, b, nil, nil).Ping(t.Context()) != nil, true)
	equal(t, "a password is logged", strings.Contains(logs.String(), "-password"), false)
}

func TestNothingFollowsAWrongSCRAMPassword(t *testing.T) {
	b, _ := secured(t, func(c *Config) { c.Users = []User{{"user", "password"}} })
	f := connect(t, b, nil)
	defer f.stop()
	wantCode(t, "handshake", ask[*kmsg.SASLHandshakeResponse](f, &kmsg.SASLHandshakeRequest{Mechanism: "SCRAM-SHA-256"}).ErrorCode, nil)
	challenge := ask[*kmsg.SASLAuthenticateResponse](f, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=user,r=abc")})
	nonce, _, _ := strings.Cut(string(challenge.SASLAuthBytes), ",")
	final := fmt.Appendf(nil, "c=biws,%s,p=%s=", nonce, strings.Repeat("A", 43))
	wantCode(t, "proof", ask[*kmsg.SASLAuthenticateResponse](f, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: final}).ErrorCode, kerr.SaslAuthenticationFailed)
	if _, err := f.conn.Request(t.Context(), kmsg.NewPtrMetadataRequest()); err == nil {
		t.Fatal("a request after the failed login was answered")
	}
}

func TestMutualTLSNamesTheClient(t *testing.T) {
	files := certificates(t)
	b, _ := secured(t, func(c *Config) {
		c.TLS, c.Admins = &TLS{files.CertFile, files.KeyFile, files.CAFile}, []string{"CN=app"}
	})
	client := login(t, b, files, nil)
	must(client.Admin.CreateTopic(t.Context(), 1, 1, nil, "t"))
	large := strings.Repeat("x", 100<<10)
	check(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(large)}).FirstErr())
	client.AddConsumeTopics("t")
	equal(t, "the record", string(client.PollRecords(t.Context(), 1).Records()[0].Value), large)
	equal(t, "a client without a certificate is refused", login(t, b, &kafkaclient.TLS{CAFile: files.CAFile}, nil).Ping(t.Context()) != nil, true)
}

func TestACLsDenyByDefault(t *testing.T) {
	t.Parallel()
	b, _ := secured(t, func(c *Config) { c.Users, c.Admins = []User{{"root", "root"}}, []string{"root"} })
	ctx, admin := t.Context(), login(t, b, nil, &kafkaclient.SASL{Mechanism: "plain", Username: "root", Password: "root"}).Admin
	must(admin.CreateTopics(ctx, 1, 1, nil, "app-open", "app-secret", "other"))
	check(t, must(admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: kadm.ScramSha512, Iterations: 4096, Password: "pw"}})).Error())
	allow := kadm.NewACLs().Topics("app-").ResourcePatternType(kadm.ACLPatternPrefixed).Allow("User:app").Operations(kadm.OpWrite)
	must(admin.CreateACLs(ctx, allow))
	must(admin.CreateACLs(ctx, kadm.NewACLs().Topics("app-secret").ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:*").Operations(kadm.OpAll)))

	app := login(t, b, nil, &kafkaclient.SASL{Mechanism: "scram-sha-512", Username: "app", Password: "pw"})
	equal(t, "visible topics", fmt.Sprint(must(app.Admin.ListTopics(ctx)).Names()), "[app-open]")
	produce := func(topic string) error { return app.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr() }
	check(t, produce("app-open"))
	_, create := app.Admin.CreateTopic(ctx, 1, 1, nil, "app-new")
	_, drop := app.Admin.DeleteTopic(ctx, "app-open")
	raw := &fixture{t: t, conn: must(app.Dial(ctx, b.Addr()))}
	defer raw.conn.Close()
	offsets := kerr.ErrorForCode(ask[*kmsg.OffsetFetchResponse](raw, &kmsg.OffsetFetchRequest{Group: "g"}, 7).ErrorCode)
	for what, err := range map[string]error{
		"a denied topic": produce("app-secret"), "another topic": produce("other"), "creating": create, "deleting": drop,
		"reading":  kerr.ErrorForCode(raw.fetch("app-open", 0, 0, 1).ErrorCode),
		"claiming": raw.standby(standby.Claim, "x", standby.RequestPartition{Topic: "app-open"}).Err(), "a group": offsets,
		"granting": must(app.Admin.CreateACLs(ctx, allow))[0].Err,
	} {
		if kind, ok := errors.AsType[*kerr.Error](err); !ok || !strings.HasSuffix(kind.Message, "AUTHORIZATION_FAILED") {
			t.Errorf("%s: %v", what, err)
		}
	}
	equal(t, "deleted ACLs", len(must(admin.DeleteACLs(ctx, allow.AllowHosts()))[0].Deleted), 1)
	wantCode(t, "writing once the ACL is gone", raw.produce("app-open", 0, batchOf("x")).ErrorCode, kerr.TopicAuthorizationFailed)
}

func TestUnsafeOrImpossibleConfigsAreRefused(t *testing.T) {
	far := map[int32]string{1: "192.0.2.1:9191", 2: "192.0.2.2:9191"}
	for want, config := range map[string]Config{
		"allow_anonymous":             {Listen: "0.0.0.0:9092"},
		"is not host:port":            {Listen: "9092"},
		"clients cannot connect":      {Advertise: "0.0.0.0:9092"},
		"tell clients apart":          {Admins: []string{"root"}},
		"both a name and a password":  {Users: []User{{Name: "a"}}},
		"it is called log.retention.": {Settings: map[string]string{"retention.ms": "1"}},
		"at least -1":                 {Settings: map[string]string{"log.retention.hours": "week"}},
		"node 3 is not in peers":      {Node: 3, Peers: far},
		"the same secret":             {Node: 1, Peers: far, Secret: "short"},
	} {
		config.Data = "data"
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestASecondBrokerIsKeptOutOfTheFolder(t *testing.T) {
	if _, err := Start(onDisk(t, t.TempDir()).config); err == nil || !strings.Contains(err.Error(), "another broker") {
		t.Fatal(err)
	}
}
