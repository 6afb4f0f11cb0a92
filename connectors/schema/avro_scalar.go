package schema

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/hamba/avro/v2"

	"lifeboat/internal/jsonscan"
)

func (w *avroWriter) primitive(s *avro.PrimitiveSchema, v []byte) error {
	switch kind := jsonscan.KindOf(v); s.Type() {
	case avro.Bytes:
		raw, err := bytesOf(s, v, 0)
		w.sized(raw)
		return err
	case avro.Int, avro.Long:
		n, ok := integerOf(s, v)
		if w.out = binary.AppendVarint(w.out, n); ok && (s.Type() == avro.Long || n == int64(int32(n))) {
			return nil
		}
	case avro.Float, avro.Double:
		return w.float(s, v)
	case avro.Boolean:
		if kind == jsonscan.Bool {
			w.out = append(w.out, 0)
			if string(v) == "true" {
				w.out[len(w.out)-1] = 1
			}
			return nil
		}
	case avro.String: // value has taken those that are
	default:
		if kind == jsonscan.Null {
			return nil
		}
	}
	return mismatch(s)
}

// integerOf also reads dates and timestamps that are written as text.
func integerOf(s *avro.PrimitiveSchema, v []byte) (int64, bool) {
	if jsonscan.KindOf(v) == jsonscan.Number {
		if n, err := strconv.ParseInt(string(v), 10, 64); err == nil {
			return n, true
		}
		if n, whole := scaled(string(v), 0); whole && n.IsInt64() {
			return n.Int64(), true
		}
	}
	text, err := jsonscan.Unquote(v)
	if err != nil || s.Logical() == nil {
		return 0, false
	}
	if day, err := time.Parse(time.DateOnly, string(text)); err == nil {
		return day.Unix() / (24 * 60 * 60), s.Logical().Type() == avro.Date
	}
	at, err := time.Parse(time.RFC3339, string(text))
	if s.Logical().Type() == avro.TimestampMillis {
		return at.UnixMilli(), err == nil && at.Nanosecond()%1e6 == 0
	}
	return at.UnixMicro(), err == nil && at.Nanosecond()%1e3 == 0 && s.Logical().Type() == avro.TimestampMicros
}

var nonNumbers = map[string]float64{`"NaN"`: math.NaN(), `"Infinity"`: math.Inf(1), `"-Infinity"`: math.Inf(-1)}

func (w *avroWriter) float(s avro.Schema, v []byte) error {
	bits := 64
	if s.Type() == avro.Float {
		bits = 32
	}
	f, err := strconv.ParseFloat(string(v), bits)
	if err != nil {
		var special bool
		if f, special = nonNumbers[string(v)]; !special {
			return mismatch(s)
		}
	}
	if bits == 32 {
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
	} else {
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
	}
	return nil
}

func (w *avroWriter) fixed(s *avro.FixedSchema, v []byte) error {
	raw, err := bytesOf(s, v, s.Size())
	if err == nil && len(raw) != s.Size() {
		return fmt.Errorf("want %d bytes in base64", s.Size())
	}
	w.out = append(w.out, raw...)
	return err
}

// bytesOf reads base64, or a decimal that is written as a number or as its text.
func bytesOf(s avro.Schema, v []byte, size int) ([]byte, error) {
	text, err := jsonscan.Unquote(v)
	if decimal := decimalOf(s); decimal != nil {
		if err == nil && jsonscan.KindOf(text) == jsonscan.Number && jsonscan.Check(text) == nil {
			v = text
		}
		return decimalBytes(string(v), decimal, size)
	}
	if err == nil {
		text, err = base64.StdEncoding.AppendDecode(nil, text)
	}
	if err != nil {
		return nil, errors.New("want bytes in base64")
	}
	return text, nil
}
