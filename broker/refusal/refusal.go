// Package refusal joins a Kafka error code to a message for the client.
package refusal

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

type refusal struct {
	kind    *kerr.Error
	message string
}

func (r *refusal) Error() string { return r.message }
func (r *refusal) Unwrap() error { return r.kind }

// New returns an error that reads as the message and wraps kind.
func New(kind *kerr.Error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

// Code returns the code that a reply carries for err. Only storage yields
// errors without a code.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if kind, ok := errors.AsType[*kerr.Error](err); ok {
		return kind.Code
	}
	return kerr.KafkaStorageError.Code
}

// Message returns the text that a reply carries for err.
func Message(err error) *string {
	// Messages quote names from the request, and the wire bounds a string's length.
	const limit = 1024
	if err == nil {
		return nil
	}
	message := err.Error()
	return new(message[:min(len(message), limit)])
}

// Of returns both [Code] and [Message].
func Of(err error) (int16, *string) { return Code(err), Message(err) }

// Unavailable turns a failure to store something into the one that makes clients of a
// coordinator try again.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, kerr.NotCoordinator) {
		return kerr.NotCoordinator
	}
	return New(kerr.CoordinatorNotAvailable, "%v", err)
}
