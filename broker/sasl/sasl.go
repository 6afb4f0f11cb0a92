// Package sasl is the server's side of PLAIN (RFC 4616) and SCRAM (RFC 5802).
//
// A login for an unknown user takes the same steps as one with a wrong
// password, and no error holds a secret.
package sasl

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/cluster"
	"lifeboat/broker/refusal"
)

// The mechanisms' names.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
)

// Mechanisms lists those that [Users.Begin] knows.
var Mechanisms = []string{Plain, ScramSHA256, ScramSHA512}

var hashes = map[string]func() hash.Hash{ScramSHA256: sha256.New, ScramSHA512: sha512.New}

// Kafka's bounds on the work of a SCRAM login.
const minIterations, maxIterations = 4096, 16384

var errMalformed = errors.New("the token is malformed")

func wrongPassword(user string) error {
	return fmt.Errorf("user %.100q is unknown or gave a wrong password", user)
}

// Exchange is one login in progress.
type Exchange interface {
	// Step takes the client's next token. The user is not empty once the login has succeeded.
	Step(token []byte) (challenge []byte, user string, err error)
}

// Users is who may log in: those with a configured password, and those in the metadata.
type Users struct {
	configured map[[2]string]func() cluster.Credential // by user and mechanism
	metadata   func() *cluster.State
	secret     []byte // makes the salts of configured and unknown users
}

// NewUsers returns the users with the given passwords, and whichever the metadata holds at a login.
func NewUsers(passwords map[string]string, metadata func() *cluster.State) *Users {
	u := &Users{map[[2]string]func() cluster.Credential{}, metadata, []byte(rand.Text())}
	for user, password := range passwords {
		for mechanism := range hashes {
			u.configured[[2]string{user, mechanism}] = sync.OnceValue(func() cluster.Credential {
				return derive(u.blank(user, mechanism), password)
			})
		}
	}
	return u
}

// blank returns a credential that no password matches.
func (u *Users) blank(user, mechanism string) cluster.Credential {
	return cluster.Credential{User: user, Mechanism: mechanism, Salt: sign(sha256.New, u.secret, mechanism+user), Iterations: minIterations}
}

func (u *Users) find(user, mechanism string) cluster.Credential {
	if credential := u.configured[[2]string{user, mechanism}]; credential != nil {
		return credential()
	}
	if credential, ok := u.metadata().Credential(user, mechanism); ok {
		return credential
	}
	return u.blank(user, mechanism)
}

// Begin starts a login, or returns nil for an unknown mechanism.
func (u *Users) Begin(mechanism string) Exchange {
	switch {
	case mechanism == Plain:
		return plain{u}
	case hashes[mechanism] != nil:
		return &scram{users: u, mechanism: mechanism}
	}
	return nil
}

// NewCredential makes a credential from what Kafka's tools send.
func NewCredential(user, mechanism string, salt, saltedPassword []byte, iterations int) (cluster.Credential, error) {
	if iterations < minIterations || iterations > maxIterations || len(salt) == 0 || len(saltedPassword) == 0 {
		return cluster.Credential{}, refusal.New(kerr.UnacceptableCredential, "A credential needs a salt, a password and %d to %d iterations.", minIterations, maxIterations)
	}
	return withKeys(cluster.Credential{User: user, Mechanism: mechanism, Salt: salt, Iterations: iterations}, saltedPassword), nil
}

func derive(c cluster.Credential, password string) cluster.Credential {
	h := hashes[c.Mechanism]
	salted, err := pbkdf2.Key(h, password, c.Salt, c.Iterations, h().Size())
	if err != nil { // only in FIPS mode, for a short salt
		salted = []byte(rand.Text())
	}
	return withKeys(c, salted)
}

func withKeys(c cluster.Credential, saltedPassword []byte) cluster.Credential {
	h := hashes[c.Mechanism]
	c.StoredKey, c.ServerKey = digest(h, sign(h, saltedPassword, "Client Key")), sign(h, saltedPassword, "Server Key")
	return c
}

func sign(h func() hash.Hash, key []byte, message string) []byte {
	mac := hmac.New(h, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func digest(h func() hash.Hash, data []byte) []byte {
	sum := h()
	sum.Write(data)
	return sum.Sum(nil)
}

type plain struct{ users *Users }

func (p plain) Step(token []byte) (challenge []byte, user string, err error) {
	fields := strings.Split(string(token), "\x00")
	if len(fields) != 3 || fields[1] == "" || fields[0] != "" && fields[0] != fields[1] {
		return nil, "", errMalformed
	}
	user = fields[1]
	known := p.users.find(user, ScramSHA256)
	if known.StoredKey == nil {
		if other := p.users.find(user, ScramSHA512); other.StoredKey != nil {
			known = other
		}
	}
	if !hmac.Equal(derive(known, fields[2]).StoredKey, known.StoredKey) {
		return nil, "", wrongPassword(user)
	}
	return nil, user, nil
}
