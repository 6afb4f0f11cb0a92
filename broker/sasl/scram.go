package sasl

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"

	"lifeboat/broker/cluster"
)

type scram struct {
	users     *Users
	mechanism string

	credential         cluster.Credential
	header             string // the client's channel binding and authorization id
	clientNonce, nonce string
	transcript         string // the first two messages
}

var unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")

func (s *scram) Step(token []byte) (challenge []byte, user string, err error) {
	if s.transcript == "" {
		challenge, err = s.first(string(token))
		return challenge, "", err
	}
	if challenge, err = s.final(string(token)); err != nil {
		return nil, "", err
	}
	return challenge, s.credential.User, nil
}

func (s *scram) first(message string) ([]byte, error) {
	fields := strings.Split(message, ",")
	if len(fields) < 4 || fields[0] != "n" && fields[0] != "y" {
		return nil, errMalformed
	}
	name, hasName := strings.CutPrefix(fields[2], "n=")
	nonce, hasNonce := strings.CutPrefix(fields[3], "r=")
	if !hasName || !hasNonce || name == "" || fields[1] != "" && fields[1] != "a="+name {
		return nil, errMalformed
	}
	s.credential = s.users.find(unescapeName.Replace(name), s.mechanism)
	s.header, s.clientNonce, s.nonce = fields[0]+","+fields[1]+",", nonce, nonce+rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, base64.StdEncoding.EncodeToString(s.credential.Salt), s.credential.Iterations)
	s.transcript = message[len(s.header):] + "," + challenge
	return []byte(challenge), nil
}

func (s *scram) final(message string) ([]byte, error) {
	unproven, encoded, _ := strings.Cut(message, ",p=")
	fields := strings.Split(unproven, ",")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	h := hashes[s.mechanism]
	if err != nil || len(proof) != h().Size() || len(fields) < 2 || fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(s.header)) {
		return nil, errMalformed
	}
	// librdkafka before 2.6.1 puts its own nonce in front again, and Kafka lets it.
	if fields[1] != "r="+s.nonce && fields[1] != "r="+s.clientNonce+s.nonce {
		return nil, errMalformed
	}
	signed := s.transcript + "," + unproven
	subtle.XORBytes(proof, proof, sign(h, s.credential.StoredKey, signed))
	if !hmac.Equal(digest(h, proof), s.credential.StoredKey) {
		return nil, wrongPassword(s.credential.User)
	}
	return []byte("v=" + base64.StdEncoding.EncodeToString(sign(h, s.credential.ServerKey, signed))), nil
}
