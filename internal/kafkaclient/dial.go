package kafkaclient

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type versionRange struct{ min, max int16 }

// Dial opens a data connection to the broker at addr, and authenticates.
func (c *Client) Dial(ctx context.Context, addr string) (*Conn, error) {
	plain := &net.Dialer{Timeout: dialTimeout}
	dial := plain.DialContext
	if c.tls != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: c.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	conn := &Conn{addr: addr, client: c, socket: socket, done: make(chan struct{})}
	go conn.read()
	if err = conn.learnVersions(ctx); err == nil && c.mechanism != nil {
		err = conn.startSession(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Supports reports whether the broker advertises an API key.
func (c *Conn) Supports(key int16) bool {
	_, ok := c.versions[key]
	return ok
}

// Feature returns the level at which the cluster has finalized a feature, such
// as "transaction.version", or 0.
func (c *Conn) Feature(name string) int16 { return c.features[name] }

func (c *Conn) setVersion(req kmsg.Request, limit int16) error {
	if req.Key() == kmsg.ApiVersions.Int16() {
		req.SetVersion(limit)
		return nil
	}
	known, ok := c.versions[req.Key()]
	if !ok || limit < known.min {
		return fmt.Errorf("broker %s does not support %s requests at version %d or below", c.addr, kmsg.NameForKey(req.Key()), limit)
	}
	req.SetVersion(min(limit, known.max))
	return nil
}

func (c *Conn) learnVersions(ctx context.Context) error {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = clientID, "1"
	var resp *kmsg.ApiVersionsResponse
	// Kafka hides features that can be switched off from requests below version 4.
	for _, version := range []int16{4, 3, 0} {
		answer, err := c.send(ctx, req, MaxVersion(version)).Wait(ctx)
		if err != nil {
			return err
		}
		if resp = answer.(*kmsg.ApiVersionsResponse); resp.ErrorCode != kerr.UnsupportedVersion.Code {
			break
		}
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return fmt.Errorf("broker %s: asking for its versions: %w", c.addr, err)
	}
	c.versions, c.features = map[int16]versionRange{}, map[string]int16{}
	for _, key := range resp.ApiKeys {
		c.versions[key.ApiKey] = versionRange{key.MinVersion, key.MaxVersion}
	}
	for _, feature := range resp.FinalizedFeatures {
		c.features[feature.Name] = feature.MaxVersionLevel
	}
	return nil
}

// decodeVersions reads the one response that has no header tags, and that is
// at version 0 when the request's version was too new.
func decodeVersions(resp *kmsg.ApiVersionsResponse, body []byte) error {
	if len(body) >= 2 && int16(binary.BigEndian.Uint16(body)) == kerr.UnsupportedVersion.Code {
		resp.ErrorCode = kerr.UnsupportedVersion.Code
		return nil
	}
	return resp.ReadFrom(body)
}

// renewSession authenticates again, which a broker allows only on a quiet connection.
func (c *Conn) renewSession(ctx context.Context) error {
	if _, err := c.last.Wait(ctx); err != nil {
		return err
	}
	return c.startSession(ctx)
}

func (c *Conn) startSession(ctx context.Context) error {
	began, mechanism := time.Now(), c.client.mechanism
	answer, err := c.send(ctx, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()}).Wait(ctx)
	if err != nil {
		return err
	}
	if resp := answer.(*kmsg.SASLHandshakeResponse); resp.ErrorCode != 0 {
		return fmt.Errorf("broker %s offers the SASL mechanisms %v, not %s: %w", c.addr, resp.SupportedMechanisms, mechanism.Name(), kerr.ErrorForCode(resp.ErrorCode))
	}
	session, message, err := mechanism.Authenticate(ctx, c.addr)
	for done := false; err == nil && (!done || len(message) > 0); {
		if answer, err = c.send(ctx, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}).Wait(ctx); err != nil {
			return err
		}
		resp := answer.(*kmsg.SASLAuthenticateResponse)
		c.authenticate = time.Time{}
		if lifetime := min(resp.SessionLifetimeMillis, 24*time.Hour.Milliseconds()); lifetime > 0 {
			c.authenticate = began.Add(time.Duration(lifetime) * time.Millisecond / 4 * 3)
		}
		message, err = nil, Error(resp.ErrorCode, resp.ErrorMessage)
		if err == nil && !done {
			done, message, err = session.Challenge(resp.SASLAuthBytes)
		}
	}
	if err != nil {
		return fmt.Errorf("broker %s: authenticating with %s: %w", c.addr, mechanism.Name(), err)
	}
	return nil
}
