package broker

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/sasl"
)

func (s *session) saslHandshake(r *kmsg.SASLHandshakeRequest, response *kmsg.SASLHandshakeResponse) {
	if s.loggedIn || s.login != nil {
		response.ErrorCode = kerr.IllegalSaslState.Code
		s.hangUp = errors.New("it began a SASL login where none is due; the broker has no users, or it had logged in")
		return
	}
	response.SupportedMechanisms = sasl.Mechanisms
	if s.login = s.users.Begin(r.Mechanism); s.login == nil {
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		s.hangUp = fmt.Errorf("it asked for SASL mechanism %.40q", r.Mechanism)
	}
	s.bareSASL = r.Version == 0
}

func (s *session) saslAuthenticate(r *kmsg.SASLAuthenticateRequest, response *kmsg.SASLAuthenticateResponse) {
	if s.login == nil {
		response.ErrorCode = kerr.IllegalSaslState.Code
		s.hangUp = errors.New("it sent a SASL token without a handshake")
		return
	}
	// A failure ends the connection, so that nothing can follow it.
	if response.SASLAuthBytes, s.hangUp = s.loginStep(r.SASLAuthBytes); s.hangUp != nil {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: invalid user name or password")
	}
}

func (s *session) loginStep(token []byte) ([]byte, error) {
	challenge, user, err := s.login.Step(token)
	if err != nil {
		return nil, fmt.Errorf("its SASL login failed: %w", err)
	}
	if user != "" {
		s.identify(user)
		s.login, s.loggedIn, s.bareSASL = nil, true, false
	}
	return challenge, nil
}

// bareToken serves clients from before Kafka 1.0, which send tokens outside any request.
func (s *session) bareToken(token []byte) error {
	challenge, err := s.loginStep(token)
	if err != nil {
		return err
	}
	return s.write(kbin.AppendBytes(nil, challenge))
}
