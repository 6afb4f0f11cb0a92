package preflight

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"

	"lifeboat/broker"
	"lifeboat/internal/trial"
)

// tryEmbedded tries what an embedded cluster needs in order to start, and
// reports whether its address is taken. It starts none: that would lock the
// daemon out of the data, or take clients' writes in its place.
func (c *cluster) tryEmbedded(r *Result) (running bool) {
	settings := c.settings.Embedded
	running, err := trial.Listen(cmp.Or(settings.Listen, broker.DefaultListen))
	if running { // perhaps as another user, whose files this one need not reach
		return true
	}
	for _, err := range []error{err, trial.Write(settings.Data), tryCertificates(settings.TLS)} {
		if err != nil {
			r.Problems = append(r.Problems, err.Error())
		}
	}
	r.Notes = append(r.Notes, "it is embedded and not running, so only its address, its folder and its certificates were tried")
	return false
}

func tryCertificates(settings *broker.TLS) error {
	if settings == nil {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(settings.CertFile, settings.KeyFile); err != nil {
		return fmt.Errorf("tls.cert_file with tls.key_file: %w", err)
	}
	if settings.ClientCAFile != "" {
		if _, err := os.ReadFile(settings.ClientCAFile); err != nil {
			return fmt.Errorf("tls.client_ca_file: %w", err)
		}
	}
	return nil
}
