package console

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"lifeboat/internal/engine"
)

// A Client talks to a daemon's API.
type Client struct {
	// Address is host:port, or an http:// or https:// URL.
	Address string
	Token   string
	// CertFile, if set, holds the daemon's own certificate, which is then the only one trusted.
	CertFile string
}

// Status asks how the daemon stands.
func (c Client) Status(ctx context.Context) (status Status, err error) {
	err = c.call(ctx, http.MethodGet, "status", &status)
	return status, err
}

// Control pauses, resumes or runs a pipeline, and returns how it then stands.
func (c Client) Control(ctx context.Context, pipeline string, action engine.Action) (p Pipeline, err error) {
	err = c.call(ctx, http.MethodPost, "pipelines/"+url.PathEscape(pipeline)+"/"+string(action), &p)
	return p, err
}

// client pins the daemon's certificate, which may not carry the name that its own machine calls it by.
func (c Client) client() (*http.Client, error) {
	if c.CertFile == "" {
		return http.DefaultClient, nil
	}
	text, err := os.ReadFile(c.CertFile)
	if err != nil {
		return nil, err
	}
	own, _ := pem.Decode(text)
	pinned := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if own == nil || !bytes.Equal(own.Bytes, state.PeerCertificates[0].Raw) {
			return fmt.Errorf("its certificate is not the one in %s", c.CertFile)
		}
		return nil
	}}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: pinned}}, nil
}

func (c Client) call(ctx context.Context, method, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	base := strings.TrimRight(c.Address, "/")
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	req, err := http.NewRequestWithContext(ctx, method, base+"/api/v1/"+path, nil)
	if err != nil {
		return err
	}
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return fmt.Errorf("reach the daemon: %w", err)
	}
	defer resp.Body.Close()
	body := json.NewDecoder(io.LimitReader(resp.Body, 64<<20))
	refusal := &Refusal{Status: resp.StatusCode}
	if resp.StatusCode == http.StatusOK && body.Decode(into) == nil {
		return nil
	} else if body.Decode(refusal) != nil || refusal.Message == "" {
		return fmt.Errorf("%s answered %s, but not as a Lifeboat daemon does", req.URL.Host, resp.Status)
	}
	return refusal
}
