package connectors

import (
	"bytes"
	"errors"
	"fmt"
)

type retriable struct{ error }

func (r retriable) Unwrap() error { return r.error }

// Retriable marks an error that may pass, such as a lost connection. The engine
// backs off and resumes from the durable positions. Other errors are fatal.
func Retriable(err error) error {
	if err == nil {
		return nil
	}
	return retriable{err}
}

// IsRetriable reports whether err, or an error that it wraps, was marked by [Retriable].
func IsRetriable(err error) bool { return errors.As(err, new(retriable)) }

type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// Fatal marks an error from a [Processor] that is no fault of the record, such
// as a refused password. It ends the run, where any other would be a dead letter.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatal{err}
}

// IsFatal reports whether err, or an error that it wraps, was marked by [Fatal].
func IsFatal(err error) bool { return errors.As(err, new(fatal)) }

// A RecordError is tied to one record, and would come again on every try.
type RecordError struct {
	Partition Partition
	Offset    int64
	Err       error
	// Message is the record, for the dead-letter sink.
	Message Message
}

// NewRecordError ties err to a copy of r, for [Env.Reject].
func NewRecordError(r *Record, err error) *RecordError {
	m := Message{Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
	for _, h := range r.Headers {
		m.Headers = append(m.Headers, Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return &RecordError{Partition: r.Partition, Offset: r.Offset, Err: err, Message: m}
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("%s offset %d: %v", e.Partition, e.Offset, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// A WantSnapshotError is how [Copier.Prepare] says that its target holds an
// unfinished restore of another snapshot. A backup source announces that one
// instead, unless the user named a snapshot.
type WantSnapshotError struct{ ID string }

func (e *WantSnapshotError) Error() string {
	return fmt.Sprintf("the target holds an unfinished restore of snapshot %s; finish it with --snapshot %s", e.ID, e.ID)
}
