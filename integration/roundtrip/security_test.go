//go:build interop

package roundtrip_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

var secured = h.Shared(func(t h.T) *h.Cluster {
	return h.StartKafka(t, h.KafkaOptions{Secure: true, Properties: []string{"log.initial.task.delay.ms=86400000"}})
})

func clusterConfig(t *testing.T, addr, settings string) string {
	return h.WriteFile(t, "lifeboat.yaml", fmt.Sprintf("clusters:\n  secured: {brokers: [%q], %s}\n", addr, settings))
}

func login(mechanism, password string) string {
	return fmt.Sprintf("sasl: {mechanism: %s, username: %s, password: %s}", mechanism, h.User, password)
}

func TestSecuredClusters(t *testing.T) {
	t.Parallel()
	c := secured(t)
	s, topic := c.Secure, c.CreateTopic(t, h.Name("topic"), 2)
	c.Fill(t, topic, 6, 10)
	want := c.Read(t, topic)
	token := h.Token(time.Now().Add(time.Hour))
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != h.User || secret != h.Password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, token)
	}))
	defer issuer.Close()

	trust := fmt.Sprintf("tls: {ca_file: %q}, ", s.CA)
	for _, way := range []struct{ name, addr, settings string }{
		{"TLS", s.TLS, trust},
		{"mutual TLS", s.MutualTLS, fmt.Sprintf("tls: {ca_file: %q, cert_file: %q, key_file: %q}", s.CA, s.ClientCert, s.ClientKey)},
		{"PLAIN", s.SASL, trust + login("plain", h.Password)},
		{"SCRAM-SHA-256", s.SASL, trust + login("scram-sha-256", h.Password)},
		{"SCRAM-SHA-512", s.SASL, trust + login("scram-sha-512", h.Password)},
		{"OAUTHBEARER from a file", s.SASL, trust + fmt.Sprintf("sasl: {mechanism: oauthbearer, token_file: %q}", h.WriteFile(t, "token", token+"\n"))},
		{"OAUTHBEARER from an issuer", s.SASL, trust + fmt.Sprintf("sasl: {mechanism: oauthbearer, token_url: %q, client_id: %s, client_secret: %s}", issuer.URL, h.User, h.Password)},
	} {
		t.Run(way.name, func(t *testing.T) {
			j, as, config := job{c, topic, h.NewFolder(t)}, h.Name("copy"), clusterConfig(t, way.addr, way.settings)
			h.Run(t, j.backupArgs("secured", "--config", config)...)
			h.Run(t, j.restoreArgs("secured", as, "--config", config)...)
			c.Holds(t, as, want)
		})
	}
}

func TestWrongCredentialsAreNamedButNotShown(t *testing.T) {
	c := secured(t)
	s, expired := c.Secure, h.Token(time.Now().Add(-time.Hour))
	const wrong = "a-mistyped-password"
	trust := fmt.Sprintf("tls: {ca_file: %q}, ", s.CA)
	for _, way := range []struct{ name, addr, settings, cause string }{
		{"another authority", s.TLS, fmt.Sprintf("tls: {ca_file: %q}", h.NewCertificates(t).CA), "certificate"},
		{"no client certificate", s.MutualTLS, trust, "certificate"},
		{"no TLS", s.TLS, "", "TLS"},
		{"no SASL", s.SASL, trust, "SASL"},
		{"PLAIN", s.SASL, trust + login("plain", wrong), "authentication"},
		{"SCRAM", s.SASL, trust + login("scram-sha-512", wrong), "authentication"},
		{"expired token", s.SASL, trust + fmt.Sprintf("sasl: {mechanism: oauthbearer, token: %q}", expired), "token"},
	} {
		t.Run(way.name, func(t *testing.T) {
			r := h.RunExit(t, 1, "backup", "--from", "secured", "--to", h.TempDir(t), "--give-up-after", "1s",
				"--config", clusterConfig(t, way.addr, way.settings))
			h.Mentions(t, r.Output(), way.cause)
			if strings.Contains(r.Output(), wrong) || strings.Contains(r.Output(), expired) {
				t.Errorf("a secret is shown:\n%s", r.Output())
			}
		})
	}
}
