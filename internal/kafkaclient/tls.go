package kafkaclient

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// TLS configures encryption and, with a certificate, mutual authentication.
type TLS struct {
	CAFile     string `yaml:"ca_file" path:"true" doc:"PEM certificates to trust in place of the system's."`
	CertFile   string `yaml:"cert_file" path:"true" doc:"PEM client certificate, for mutual TLS."`
	KeyFile    string `yaml:"key_file" path:"true" doc:"PEM private key of cert_file."`
	ServerName string `yaml:"server_name" doc:"The name that brokers' certificates must carry, if not their host's."`
}

func (t *TLS) validate() error {
	if t != nil && (t.CertFile == "") != (t.KeyFile == "") {
		return errors.New("tls: mutual TLS needs both cert_file and key_file")
	}
	return nil
}

// Load reads the files and returns the client's side of TLS, or nil if t is nil.
func (t *TLS) Load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("tls: ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls: ca_file %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		// Read at each handshake, so that a daemon picks up a renewed certificate.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
			return &cert, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("tls: cert_file %s with key_file %s: %w", t.CertFile, t.KeyFile, err)
		}
	}
	return config, nil
}
