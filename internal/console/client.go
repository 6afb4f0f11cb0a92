package console

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"lifeboat/internal/engine"
)

// A Client talks to a daemon's API.
type Client struct {
	// Address is host:port, or an http:// or https:// URL.
	Address string
	Token   string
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
	resp, err := http.DefaultClient.Do(req)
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
