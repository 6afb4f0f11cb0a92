package http

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"lifeboat/connectors"
	"lifeboat/internal/trial"
)

// Probe asks for OPTIONS, which delivers nothing. Any answer shows that the address and the certificate are right.
func (s *sink) Probe(ctx context.Context) (err error) {
	if s.client, err = newClient(&s.config); err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodOptions, s.config.URL, nil)
	if err != nil {
		return errors.New("url is not valid")
	}
	resp, err := s.client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok { // it quotes the URL, which is a secret
		return fmt.Errorf("reach %s: %w; check `url` and, for HTTPS, `ca_file`", s.host, failure.Err)
	}
	s.env.Report.Addf(connectors.Note, "%s answers; whether it accepts the path and the credentials shows only when records are sent", s.host)
	return resp.Body.Close()
}

// Probe checks the address and the certificate, without taking a request.
func (s *source) Probe(context.Context) error {
	if s.config.CertFile != "" {
		if _, err := tls.LoadX509KeyPair(s.config.CertFile, s.config.KeyFile); err != nil {
			return fmt.Errorf("cert_file with key_file: %w", err)
		}
	}
	taken, err := trial.Listen(s.config.Listen)
	if taken {
		s.env.Report.Addf(connectors.Note, "%s is in use; unless that is this pipeline, choose another `listen`", s.config.Listen)
	}
	return err
}
