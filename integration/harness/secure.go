package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// The account that a secured cluster knows.
const (
	User     = "backup"
	Password = "not-a-real-secret"
)

// Certificates are PEM files under one throwaway authority. The server's is for 127.0.0.1 and localhost.
type Certificates struct {
	CA, ServerCert, ServerKey, ClientCert, ClientKey string

	serverBundle string
}

// Secure holds the addresses of a node's secured listeners.
type Secure struct {
	Certificates
	TLS       string
	MutualTLS string
	SASL      string // over TLS: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER
}

// NewCertificates makes an authority, and certificates for a server and for [User].
func NewCertificates(t T) Certificates {
	t.Helper()
	ca := issue(t, "test authority", nil)
	server, client := issue(t, "localhost", ca), issue(t, User, ca)
	return Certificates{
		CA:         WriteFile(t, "ca.pem", ca.certPEM),
		ServerCert: WriteFile(t, "server.pem", server.certPEM), ServerKey: WriteFile(t, "server.key", server.keyPEM),
		ClientCert: WriteFile(t, "client.pem", client.certPEM), ClientKey: WriteFile(t, "client.key", client.keyPEM),
		serverBundle: WriteFile(t, "bundle.pem", server.keyPEM+server.certPEM),
	}
}

// Token returns an unsigned JWT for [User], which Kafka's default OAUTHBEARER validator accepts
// until it expires.
func Token(expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, User, expires.Add(-2*time.Hour).Unix(), expires.Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

func issue(t T, name string, ca *identity) *identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Check(t, err)
	id := &identity{key: key, cert: &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}}
	if ca == nil {
		ca, id.cert.IsCA, id.cert.KeyUsage = id, true, x509.KeyUsageCertSign
	}
	certDER, err := x509.CreateCertificate(rand.Reader, id.cert, ca.cert, &key.PublicKey, ca.key)
	Check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	Check(t, err)
	id.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	id.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	return id
}

func newSecure(t T) *Secure {
	return &Secure{Certificates: NewCertificates(t), TLS: FreeAddr(t), MutualTLS: FreeAddr(t), SASL: FreeAddr(t)}
}

func (s *Secure) listeners() string {
	if s == nil {
		return ""
	}
	return fmt.Sprintf(",TLS://%s,MTLS://%s,SASL://%s", s.TLS, s.MutualTLS, s.SASL)
}

func (s *Secure) properties() []string {
	if s == nil {
		return nil
	}
	login := func(mechanism, module, options string) string {
		return fmt.Sprintf("listener.name.sasl.%s.sasl.jaas.config=org.apache.kafka.common.security.%s required %s;",
			mechanism, module, options)
	}
	return []string{
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MTLS:SSL,SASL:SASL_SSL",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + s.serverBundle,
		"ssl.truststore.type=PEM", "ssl.truststore.location=" + s.CA,
		"listener.name.mtls.ssl.client.auth=required",
		"listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		login("plain", "plain.PlainLoginModule", fmt.Sprintf("user_%s=%q", User, Password)),
		login("scram-sha-256", "scram.ScramLoginModule", ""),
		login("scram-sha-512", "scram.ScramLoginModule", ""),
		login("oauthbearer", "oauthbearer.OAuthBearerLoginModule", `unsecuredLoginStringClaim_sub="broker"`),
	}
}

func (s *Secure) addSCRAMUser(t T, c *Cluster) {
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := c.Admin.AlterUserSCRAMs(Context(t), nil,
			[]kadm.UpsertSCRAM{{User: User, Mechanism: mechanism, Iterations: 4096, Password: Password}})
		Check(t, err)
		Check(t, altered.Error())
	}
	Eventually(t, "the SCRAM user", func() error {
		users, err := c.Admin.DescribeUserSCRAMs(Context(t), User)
		if err == nil && len(users[User].CredInfos) < 2 {
			err = fmt.Errorf("it has %v", users[User].CredInfos)
		}
		return err
	})
}
