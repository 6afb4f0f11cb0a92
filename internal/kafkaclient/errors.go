package kafkaclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Error turns a response's code and optional message into an error that wraps
// the kerr value, or nil for code 0.
func Error(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil || *message == "" {
		return err
	}
	return fmt.Errorf("%w (%s)", err, *message)
}

// Transient reports whether err may pass by itself: a broken or refused
// connection, or a code that Kafka calls retriable. Being turned away by TLS,
// SASL or an ACL is not.
func Transient(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable || code == kerr.BrokerNotAvailable
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return false
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // that is a TLS alert
	}
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed) ||
		errors.Is(err, context.DeadlineExceeded) || kgo.IsRetryableBrokerErr(err)
}
