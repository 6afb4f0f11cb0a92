package jsonscan

import (
	"bytes"
	"math"
	"strconv"
)

// Significant returns a JSON number's digits without the zeros at either end, and the power of ten of the last.
func Significant(number []byte) (digits []byte, exponent int, ok bool) {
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

// Float reads a number, and reports whether the result, printed to as many digits, is the same number.
func Float(number []byte) (f float64, exact bool) {
	const alwaysExact = 15 // digits
	f, err := strconv.ParseFloat(string(number), 64)
	if err != nil || len(number) <= alwaysExact && math.Abs(f) > 1e-300 {
		return f, err == nil
	}
	digits, exponent, ok := Significant(number)
	if !ok || len(digits) == 0 || len(digits) > 17 {
		return f, ok && len(digits) == 0
	}
	for _, precision := range [...]int{-1, len(digits) - 1} {
		if back, backExponent, _ := Significant(strconv.AppendFloat(nil, f, 'e', precision, 64)); bytes.Equal(back, digits) && backExponent == exponent {
			// An integer must be the very same, not just print so.
			return f, math.Abs(f) <= 1<<53 || bytes.ContainsAny(number, ".eE")
		}
	}
	return f, false
}
