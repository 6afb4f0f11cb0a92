package schema

import (
	"fmt"
	"math"
	"strconv"
)

// longestJSON bounds a record's JSON, in which a byte of input can stand for many names.
const longestJSON = 32 << 20

var errLongJSON = fmt.Errorf("its JSON is longer than %d MiB", longestJSON>>20)

// closeList ends an object or an array whose every item is followed by a comma.
func closeList(text []byte, closer byte) []byte {
	if last := len(text) - 1; last >= 0 && text[last] == ',' {
		text = text[:last]
	}
	return append(text, closer)
}

// appendFloat spells a number as JavaScript and Protobuf's JSON do.
func appendFloat(dst []byte, f float64, bits int) []byte {
	small, large := 1e-6, 1e21
	if bits == 32 {
		small, large = float64(float32(small)), float64(float32(large))
	}
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size == 0 || size >= small && size < large:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, bits)
	if n := len(dst); string(dst[n-4:n-1]) == "e-0" {
		return append(dst[:n-2], dst[n-1])
	}
	return dst
}
