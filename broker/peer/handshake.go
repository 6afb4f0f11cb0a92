package peer

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

const (
	protocolVersion  = 1
	handshakeTimeout = 5 * time.Second
	greeting         = "lifeboat peer"
)

// mismatch is a refusal that will last until a config is changed.
type mismatch string

func (m mismatch) Error() string { return string(m) }

// challenge opens a connection, before TLS, so that a difference there can be named.
type challenge struct {
	Greeting string
	TLS      bool
	Nonce    string
}

type hello struct {
	Version          int
	From, To         int32
	Cluster, Service string
	Nonce            string
}

type signedHello struct {
	hello
	Proof []byte
}

type verdict struct {
	Refusal string
	Lasting bool
	Proof   []byte
}

func send(conn net.Conn, message any) error {
	body, err := json.Marshal(message)
	if err == nil {
		_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	}
	return err
}

func receive(conn net.Conn, message any) error {
	var size [2]byte
	if _, err := io.ReadFull(conn, size[:]); err != nil {
		return err
	}
	body := make([]byte, binary.BigEndian.Uint16(size[:]))
	if _, err := io.ReadFull(conn, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

func (n *Network) proof(conn net.Conn, role string, c challenge, h hello) ([]byte, error) {
	mac := hmac.New(sha256.New, []byte(n.config.Secret))
	if secure, ok := conn.(*tls.Conn); ok {
		state := secure.ConnectionState()
		keys, err := state.ExportKeyingMaterial("EXPORTER-lifeboat-peer", nil, 32)
		if err != nil {
			return nil, err
		}
		mac.Write(keys)
	}
	err := json.NewEncoder(mac).Encode([]any{role, c, h})
	return mac.Sum(nil), err
}

// admit is the listener's side. The caller proves itself first, so that a
// stranger gets nothing to guess the secret against.
func (n *Network) admit(conn net.Conn) (_ net.Conn, from int32, service Service, err error) {
	c := challenge{greeting, n.config.TLS != nil, rand.Text()}
	if err := errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), send(conn, c)); err != nil {
		return nil, 0, nil, err
	}
	if c.TLS {
		conn = tls.Server(conn, &tls.Config{Certificates: n.config.TLS.Certificates, MinVersion: tls.VersionTLS13})
	}
	var h signedHello
	if err := receive(conn, &h); err != nil {
		return nil, 0, nil, err
	}
	want, err := n.proof(conn, "caller", c, h.hello)
	if err == nil && !hmac.Equal(want, h.Proof) {
		err = mismatch("the two nodes have different secrets")
	}
	if err == nil {
		service, err = n.judge(h.hello)
	}
	if err != nil {
		_, lasting := errors.AsType[mismatch](err)
		return nil, 0, nil, errors.Join(err, send(conn, verdict{Refusal: err.Error(), Lasting: lasting}))
	}
	proof, err := n.proof(conn, "listener", c, h.hello)
	return conn, h.From, service, errors.Join(err, send(conn, verdict{Proof: proof}), conn.SetDeadline(time.Time{}))
}

func (n *Network) judge(h hello) (Service, error) {
	switch ours := n.config.Cluster(); {
	case h.Version != protocolVersion:
		return nil, mismatch(fmt.Sprintf("the two nodes speak versions %d and %d; run the same Lifeboat on all", h.Version, protocolVersion))
	case h.To != n.config.Node:
		return nil, mismatch(fmt.Sprintf("node %d took this address for that of node %d, but it is node %d's; check peers", h.From, h.To, n.config.Node))
	case h.Cluster != "" && ours != "" && h.Cluster != ours:
		return nil, mismatch(fmt.Sprintf("the data folders of nodes %d and %d belong to different clusters; a node joins with an empty folder", h.From, h.To))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if service := n.services[h.Service]; service != nil {
		return service, nil
	}
	return nil, fmt.Errorf("node %d does not offer %q", h.To, h.Service)
}

// introduce is the caller's side.
func (n *Network) introduce(conn net.Conn, node int32, service string) (net.Conn, error) {
	var c challenge
	if err := errors.Join(conn.SetDeadline(time.Now().Add(handshakeTimeout)), receive(conn, &c)); err != nil {
		return nil, err
	}
	if c.Greeting != greeting || c.TLS != (n.config.TLS != nil) {
		return nil, mismatch("only one of the two nodes has tls configured")
	}
	if c.TLS {
		conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13}) // the proofs stand in for that check
		if _, err := conn.Write(nil); err != nil {
			return nil, err
		}
	}
	h := hello{protocolVersion, n.config.Node, node, n.config.Cluster(), service, rand.Text()}
	proof, err := n.proof(conn, "caller", c, h)
	var v verdict
	if err := errors.Join(err, send(conn, signedHello{h, proof}), receive(conn, &v)); err != nil {
		return nil, err
	}
	want, err := n.proof(conn, "listener", c, h)
	switch {
	case v.Lasting:
		return nil, mismatch(v.Refusal)
	case v.Refusal != "":
		return nil, errors.New(v.Refusal)
	case !hmac.Equal(want, v.Proof):
		return nil, mismatch("the other node does not have the secret")
	}
	return conn, errors.Join(err, conn.SetDeadline(time.Time{}))
}
