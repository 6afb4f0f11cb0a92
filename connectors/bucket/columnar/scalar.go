package columnar

import (
	"bytes"
	"errors"
	"math"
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
		if f, exact := parseDouble(raw); exact {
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

// significant returns a JSON number's digits without the zeros at either end, and the power of ten of the last.
func significant(number []byte) (digits []byte, exponent int, ok bool) {
	if i := bytes.IndexAny(number, "eE"); i >= 0 {
		power, err := strconv.ParseInt(string(number[i+1:]), 10, 16)
		if number, exponent = number[:i], int(power); err != nil {
			return nil, 0, false
		}
	}
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(number, []byte("-")), []byte("."))
	all := append(whole[:len(whole):len(whole)], fraction...)
	digits = bytes.TrimRight(all, "0")
	return bytes.TrimLeft(digits, "0"), exponent - len(fraction) + len(all) - len(digits), true
}

// parseDouble also reports whether the result, printed to as many digits, is the same number.
func parseDouble(number []byte) (f float64, exact bool) {
	const alwaysExact = 15 // digits
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil || len(number) <= alwaysExact && math.Abs(f) > 1e-300 {
		return f, err == nil
	}
	digits, exponent, ok := significant(number)
	if !ok || len(digits) == 0 || len(digits) > 17 {
		return f, ok && len(digits) == 0
	}
	for _, precision := range [...]int{-1, len(digits) - 1} {
		if back, backExponent, _ := significant(strconv.AppendFloat(nil, f, 'e', precision, 64)); bytes.Equal(back, digits) && backExponent == exponent {
			// An integer must be the very same, not just print so.
			return f, math.Abs(f) <= 1<<53 || bytes.ContainsAny(number, ".eE")
		}
	}
	return f, false
}

// parseDecimal returns the number times ten to the scale, if that is an integer within the precision.
func parseDecimal(number []byte, precision, scale int) (n int64, fits bool) {
	digits, exponent, ok := significant(number)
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
