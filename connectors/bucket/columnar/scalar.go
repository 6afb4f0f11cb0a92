package columnar

import (
	"errors"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"

	"lifeboat/internal/jsonscan"
)

// errMisfit means that a value needs a wider schema.
var errMisfit = errors.New("the value does not fit the table's columns")

// scalar reads the next value, which is not null, as one of type t.
func (t *Type) scalar(s *jsonscan.Scanner) (v parquet.Value, err error) {
	kind := s.Peek()
	if kind == jsonscan.String && t.Kind == String {
		text, err := s.Text()
		return parquet.ByteArrayValue(text), err
	}
	raw, err := s.Raw()
	if err != nil {
		return v, err
	}
	var n int64
	fits := false
	switch {
	case t.Kind == JSON:
		return parquet.ByteArrayValue(raw), nil
	case t.Kind == Boolean && kind == jsonscan.Bool:
		return parquet.BooleanValue(raw[0] == 't'), nil
	case t.Kind == Double && kind == jsonscan.Number:
		if f, exact := jsonscan.Float(raw); exact {
			return parquet.DoubleValue(f), nil
		}
	case t.Kind == Int64 && kind == jsonscan.Number:
		n, err = strconv.ParseInt(string(raw), 10, 64)
		fits = err == nil
	case t.Kind == Decimal && kind == jsonscan.Number:
		n, fits = parseDecimal(raw, t.Precision, t.Scale)
	case t.Kind == Timestamp && kind == jsonscan.String:
		at, err := time.Parse(time.RFC3339Nano, string(raw[1:len(raw)-1]))
		n, fits = at.UnixMicro(), err == nil && at.Nanosecond()%1000 == 0
	}
	if !fits {
		return v, errMisfit
	}
	return parquet.Int64Value(n), nil
}

// parseDecimal returns the number times ten to the scale, if that is an integer within the precision.
func parseDecimal(number []byte, precision, scale int) (n int64, fits bool) {
	digits, exponent, ok := jsonscan.Significant(number)
	if !ok || len(digits) == 0 {
		return 0, ok
	}
	zeros := exponent + scale
	if zeros < 0 || len(digits)+zeros > precision {
		return 0, false
	}
	for _, digit := range digits {
		n = 10*n + int64(digit-'0')
	}
	for range zeros {
		n *= 10
	}
	if number[0] == '-' {
		n = -n
	}
	return n, true
}
