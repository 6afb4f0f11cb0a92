package http

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

const (
	linesType = "application/x-ndjson"
	// queueTime is how long a request waits for its turn before it is told to come back.
	queueTime = 10 * time.Second
	// requestOverhead is what a request is taken to cost beside its body.
	requestOverhead = 8 << 10
	mostLines       = 10_000
	// mostRepeated bounds what a request grows by when each of its lines gets its key and headers.
	mostRepeated = 8 << 20
)

func (s *source) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	status, message := s.take(req)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="lifeboat", Basic realm="lifeboat"`)
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	fmt.Fprintln(w, message)
}

func (s *source) take(req *http.Request) (status int, message string) {
	size := req.ContentLength
	switch encoding := req.Header.Get("Content-Encoding"); {
	case !s.authorized(req):
		return http.StatusUnauthorized, "give the token as Authorization: Bearer TOKEN"
	case req.URL.Path != s.config.Path:
		return http.StatusNotFound, "records are not taken at this path"
	case req.Method != http.MethodPost:
		return http.StatusMethodNotAllowed, "use POST"
	case encoding != "" && encoding != "identity":
		return http.StatusUnsupportedMediaType, "send the body without a Content-Encoding"
	case size > int64(s.config.MaxSize):
		return s.tooLarge()
	case size < 0:
		size = int64(s.config.MaxSize)
	}
	waiting, cancel := context.WithTimeout(req.Context(), queueTime)
	defer cancel()
	if s.room.Acquire(waiting, 2*size+requestOverhead) != nil {
		return http.StatusServiceUnavailable, errUnavailable.Error()
	}
	defer s.room.Release(2*size + requestOverhead)
	body, err := io.ReadAll(io.LimitReader(req.Body, size+1))
	if err != nil {
		return http.StatusBadRequest, "the body was cut short"
	} else if int64(len(body)) > size {
		return s.tooLarge()
	}
	messages, err := s.parse(req, body)
	if err != nil {
		return http.StatusBadRequest, err.Error()
	} else if len(messages) > mostLines {
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("a request may have up to %d lines", mostLines)
	}
	if repeatedBytes(messages) > mostRepeated {
		return http.StatusRequestEntityTooLarge, fmt.Sprintf("the key and headers, once for each line, may come to %s", connectors.Size(mostRepeated))
	}
	return s.submit(waiting, messages)
}

func repeatedBytes(messages []connectors.Message) (n int) {
	for _, m := range messages[:min(len(messages), 1)] {
		n = len(m.Key)
		for _, h := range m.Headers {
			n += len(h.Key) + len(h.Value)
		}
	}
	return n * len(messages)
}

func (s *source) tooLarge() (int, string) {
	return http.StatusRequestEntityTooLarge, fmt.Sprintf("the body may be up to %s", s.config.MaxSize)
}

func (s *source) authorized(req *http.Request) bool {
	_, given, basic := req.BasicAuth()
	if scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(token)
	}
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(s.config.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func (s *source) parse(req *http.Request, body []byte) (messages []connectors.Message, err error) {
	m := connectors.Message{Timestamp: time.Now().UnixMilli(), Value: body}
	if keys := req.Header.Values(s.config.KeyHeader); len(keys) > 0 {
		m.Key = append([]byte{}, keys[0]...)
	}
	for _, name := range s.config.Headers {
		for _, value := range req.Header.Values(name) {
			m.Headers = append(m.Headers, connectors.Header{Key: name, Value: append([]byte{}, value...)})
		}
	}
	if kind, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type")); kind != linesType && kind != "application/jsonl" {
		return []connectors.Message{m}, nil
	}
	lines := format.NewDecoder(format.Config{Format: format.JSONL}, bytes.NewReader(body), format.Place{})
	for len(messages) <= mostLines {
		var line connectors.Message
		if err := lines.Next(&line); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		m.Value = bytes.Clone(line.Value)
		messages = append(messages, m)
	}
	return messages, nil
}

func (s *source) submit(waiting context.Context, messages []connectors.Message) (status int, message string) {
	r := &request{messages: messages, outcome: make(chan error, 1)}
	err := errUnavailable
	if len(messages) == 0 {
		return http.StatusOK, "stored 0"
	}
	select {
	case s.requests <- r:
		err = <-r.outcome
	case <-waiting.Done():
	case <-s.closed:
	}
	if bad, ok := errors.AsType[*connectors.RecordError](err); ok {
		return http.StatusUnprocessableEntity, fmt.Sprintf("record %d: %v", bad.Offset-messages[0].Offset+1, bad.Err)
	} else if err != nil {
		return http.StatusServiceUnavailable, err.Error()
	}
	return http.StatusOK, fmt.Sprint("stored ", len(messages))
}
