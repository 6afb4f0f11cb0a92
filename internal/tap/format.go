package tap

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

// A Format says how a record is spelled as a line.
type Format struct {
	// JSON makes each line an object with the record's key, value, headers and time.
	JSON bool
	// KeySeparator, if set, stands between the key and the value of a plain line.
	KeySeparator string
}

type jsonRecord struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp *int64       `json:"timestamp"`
	Key       jsonBytes    `json:"key"`
	Value     jsonBytes    `json:"value"`
	Headers   []jsonHeader `json:"headers,omitempty"`
}

type jsonHeader struct {
	Key   string    `json:"key"`
	Value jsonBytes `json:"value"`
}

// jsonBytes is null, a string, or {"base64": ...} for bytes that are not UTF-8.
type jsonBytes []byte

type encodedBytes struct {
	Base64 []byte `json:"base64"`
}

func (b jsonBytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return json.Marshal(string(b))
	}
	return json.Marshal(encodedBytes{b})
}

func (b *jsonBytes) UnmarshalJSON(data []byte) error {
	var text *string
	var encoded encodedBytes
	if json.Unmarshal(data, &text) == nil {
		if *b = nil; text != nil {
			*b = append([]byte{}, *text...)
		}
	} else if json.Unmarshal(data, &encoded) == nil && encoded.Base64 != nil {
		*b = encoded.Base64
	} else {
		return errors.New(`a key or value must be a string, null or {"base64": "..."}`)
	}
	return nil
}

func (f Format) write(out *bufio.Writer, p connectors.Partition, r *batch.Record) error {
	line := out.AvailableBuffer()
	switch {
	case f.JSON:
		record := jsonRecord{Topic: p.Topic, Partition: p.Index, Offset: r.Offset, Timestamp: &r.Timestamp, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, jsonHeader{h.Key, h.Value})
		}
		return json.NewEncoder(out).Encode(record)
	case f.KeySeparator != "":
		line = append(append(line, r.Key...), f.KeySeparator...)
	}
	_, err := out.Write(append(append(line, r.Value...), '\n'))
	return err
}

// read takes ownership of line.
func (f Format) read(line []byte) (*kgo.Record, error) {
	if f.JSON {
		return readJSON(line)
	}
	if f.KeySeparator == "" {
		return &kgo.Record{Value: line}, nil
	}
	key, value, found := bytes.Cut(line, []byte(f.KeySeparator))
	if !found {
		return nil, fmt.Errorf("it has no key separator %q", f.KeySeparator)
	}
	return &kgo.Record{Key: key, Value: value}, nil
}

func readJSON(line []byte) (*kgo.Record, error) {
	if !utf8.Valid(line) { // the decoder would put other characters in their place
		return nil, errors.New(`it is not UTF-8; give other bytes as {"base64": "..."}`)
	}
	var parsed struct {
		jsonRecord
		Value json.RawMessage `json:"value"`
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&parsed); err != nil {
		return nil, fmt.Errorf(`want one object a line, such as {"key":"k","value":"v","timestamp":1777622400000}: %w`, err)
	}
	if decoder.InputOffset() < int64(len(bytes.TrimRight(line, " \t"))) {
		return nil, errors.New("there is more after its JSON object")
	}
	if parsed.Value == nil {
		return nil, errors.New(`it has no "value"; a tombstone is "value": null`)
	}
	r := &kgo.Record{Key: parsed.Key}
	if err := (*jsonBytes)(&r.Value).UnmarshalJSON(parsed.Value); err != nil {
		return nil, err
	}
	if parsed.Timestamp != nil {
		r.Timestamp = time.UnixMilli(*parsed.Timestamp)
	}
	for _, h := range parsed.Headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Key, Value: h.Value})
	}
	return r, nil
}
