package format

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// AppendRecord appends a record as one JSON object, without a line break.
//
// A value that is JSON stands as it is under "value", where null is a tombstone.
// Any other is under "value_text" or "value_base64". Keys and headers are text,
// or else under "key_base64" and "value_base64".
func AppendRecord(dst []byte, r *connectors.Record) []byte {
	dst = jsonscan.AppendString(append(dst, `{"topic":`...), bytes.ToValidUTF8([]byte(r.Topic), []byte("\uFFFD")))
	dst = strconv.AppendInt(append(dst, `,"partition":`...), int64(r.Partition.Index), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), r.Offset, 10)
	dst = strconv.AppendInt(append(dst, `,"timestamp":`...), r.Timestamp, 10)
	dst = appendBytes(append(dst, ','), "key", "", r.Key)
	switch {
	case r.Value == nil:
		dst = append(dst, `,"value":null`...)
	case embeds(r.Value):
		dst = append(append(dst, `,"value":`...), r.Value...)
	default:
		dst = appendBytes(append(dst, ','), "value", "_text", r.Value)
	}
	separator := `,"headers":[{`
	for _, h := range r.Headers {
		dst = appendBytes(append(dst, separator...), "key", "", append([]byte{}, h.Key...))
		dst = appendBytes(append(dst, ','), "value", "", h.Value)
		separator = "},{"
	}
	if len(r.Headers) > 0 {
		dst = append(dst, "}]"...)
	}
	return append(dst, '}')
}

// embeds reports whether a value would be read back from within the object as the same bytes.
func embeds(value []byte) bool {
	if kind := jsonscan.KindOf(value); kind == jsonscan.Invalid || kind == jsonscan.Null || len(bytes.TrimSpace(value)) < len(value) ||
		bytes.IndexByte(value, '\n') >= 0 || bytes.IndexByte(value, '\r') >= 0 || jsonscan.Check(value) != nil {
		return false
	}
	shallow := len(value) < 2*jsonscan.MaxDepth || bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) < jsonscan.MaxDepth
	return shallow || jsonscan.Check(fmt.Appendf(nil, "[%s]", value)) == nil
}

func appendBytes(dst []byte, name, textSuffix string, b []byte) []byte {
	dst = append(append(dst, '"'), name...)
	switch {
	case b == nil:
		return append(dst, `":null`...)
	case utf8.Valid(b):
		return jsonscan.AppendString(append(append(dst, textSuffix...), `":`...), b)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), b), '"')
}

// ParseRecord reads what AppendRecord wrote into m, which then points into
// line. It leaves alone what the line does not give, and passes over the topic,
// partition and offset. other, if set, must pass the members that it does not know.
func ParseRecord(line []byte, m *connectors.Message, other func(name []byte, in *jsonscan.Scanner) error) error {
	hasValue := false
	err := jsonscan.Scan(line, func(in *jsonscan.Scanner) error {
		return in.Object(func(name []byte) error {
			hasValue = hasValue || bytes.HasPrefix(name, []byte("value"))
			err := parseMember(name, in, m)
			if errors.Is(err, ErrUnknownMember) && other != nil {
				err = other(name, in)
			}
			if err != nil {
				return fmt.Errorf("%.40q: %w", name, err)
			}
			return nil
		})
	})
	if err == nil && !hasValue {
		return errors.New(`a record needs "value", "value_text" or "value_base64"`)
	}
	return err
}

func parseMember(name []byte, in *jsonscan.Scanner, m *connectors.Message) (err error) {
	switch string(name) {
	case "topic", "partition", "offset":
		err = in.Skip()
	case "timestamp":
		raw, _ := in.Raw()
		if m.Timestamp, err = strconv.ParseInt(string(raw), 10, 64); err != nil {
			err = errors.New("want whole milliseconds since 1970")
		}
	case "key", "key_base64":
		m.Key, err = parseBytes(name, in)
	case "value":
		if m.Value, err = in.Raw(); jsonscan.KindOf(m.Value) == jsonscan.Null {
			m.Value = nil
		}
	case "value_text", "value_base64":
		m.Value, err = parseBytes(name, in)
	case "headers":
		m.Headers, err = parseHeaders(in)
	default:
		err = ErrUnknownMember
	}
	return err
}

// ErrUnknownMember is about a name that a record's object cannot have.
var ErrUnknownMember = errors.New(`a record has only "key", "value", "headers" and "timestamp"`)

func parseBytes(name []byte, in *jsonscan.Scanner) ([]byte, error) {
	if in.Peek() == jsonscan.Null {
		return nil, in.Skip()
	}
	text, err := in.Text()
	if err == nil && bytes.HasSuffix(name, []byte("_base64")) {
		return base64.StdEncoding.AppendDecode([]byte{}, text)
	}
	return text, err
}

// maxHeaders is more than fit in a record of Kafka's default size.
const maxHeaders = 1 << 19

var errManyHeaders = fmt.Errorf("there are more than %d", maxHeaders)

func parseHeaders(in *jsonscan.Scanner) (headers []connectors.Header, err error) {
	err = in.Array(func() error {
		if len(headers) == maxHeaders {
			return errManyHeaders
		}
		headers = append(headers, connectors.Header{})
		h := &headers[len(headers)-1]
		return in.Object(func(name []byte) error {
			content, err := parseBytes(name, in)
			switch string(name) {
			case "key", "key_base64":
				h.Key = string(content)
			case "value", "value_base64":
				h.Value = content
			default:
				return ErrUnknownMember
			}
			return err
		})
	})
	if err != nil && !errors.Is(err, errManyHeaders) {
		err = errors.New(`want a list such as [{"key": "name", "value": "text"}]`)
	}
	return headers, err
}
