package schema

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/hamba/avro/v2"
)

// An avroCodec converts directly between Avro's bytes and JSON text.
type avroCodec struct {
	schema        avro.Schema
	ignoreUnknown bool
}

const deepestAvro = 100

var errTooDeep = fmt.Errorf("it is nested more than %d deep", deepestAvro)

func compileAvro(s source, ignoreUnknown bool) (compiled, error) {
	named := new(avro.SchemaCache)
	for _, reference := range s.references {
		if _, err := avro.ParseWithCache(reference.text, "", named); err != nil {
			return nil, fmt.Errorf("%s: %w", reference.name, err)
		}
	}
	schema, err := avro.ParseWithCache(s.text, "", named)
	if err != nil {
		return nil, fmt.Errorf("not an Avro schema: %.300v", err)
	}
	return &avroCodec{schema, ignoreUnknown}, nil
}

func (c *avroCodec) byName(string) (codec, []int, error)         { return c, nil, nil }
func (c *avroCodec) byPrefix(data []byte) (codec, []byte, error) { return c, data, nil }

func resolved(s avro.Schema) avro.Schema {
	if ref, ok := s.(*avro.RefSchema); ok {
		return ref.Schema()
	}
	return s
}

// branchName is how Avro's JSON names a union's branch.
func branchName(s avro.Schema) string {
	if named, ok := resolved(s).(avro.NamedSchema); ok {
		return named.FullName()
	}
	return string(s.Type())
}

// needsTags reports whether a union's values need their branch named, as they do unless it is one type or null.
func needsTags(u *avro.UnionSchema) bool { return len(u.Types()) > 1 && !u.Nullable() }

func decimalOf(s avro.Schema) *avro.DecimalLogicalSchema {
	if typed, ok := s.(avro.LogicalTypeSchema); ok {
		decimal, _ := typed.Logical().(*avro.DecimalLogicalSchema)
		return decimal
	}
	return nil
}

// longestDecimal bounds the arithmetic that one number can ask for, in digits or bytes.
const longestDecimal = 1000

// appendDecimal spells a big-endian two's complement number with scale digits after the point.
func appendDecimal(dst, raw []byte, scale int) ([]byte, error) {
	if len(raw) > longestDecimal || scale > longestDecimal {
		return nil, errors.New("the decimal is too long")
	}
	n := new(big.Int).SetBytes(raw)
	if len(raw) > 0 && raw[0] >= 0x80 {
		dst = append(dst, '-')
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))), n)
	}
	digits := n.String()
	if scale == 0 {
		return append(dst, digits...), nil
	}
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	point := len(digits) - scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...), nil
}

// scaled returns a JSON number times ten to the scale, if that is whole.
func scaled(number string, scale int) (*big.Int, bool) {
	exponent := 0
	if at := strings.IndexAny(number, "eE"); at >= 0 {
		var err error
		if exponent, err = strconv.Atoi(number[at+1:]); err != nil {
			return nil, false
		}
	}
	if len(number) > longestDecimal || scale > longestDecimal || exponent > longestDecimal || exponent < -longestDecimal {
		return nil, false
	}
	r, ok := new(big.Rat).SetString(number)
	if !ok {
		return nil, false
	}
	r.Mul(r, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)))
	return r.Num(), r.IsInt()
}

// decimalBytes is the reverse of appendDecimal. A size of 0 takes as few bytes as it can.
func decimalBytes(number string, d *avro.DecimalLogicalSchema, size int) ([]byte, error) {
	n, whole := scaled(number, d.Scale())
	if !whole || len(strings.TrimPrefix(n.String(), "-")) > d.Precision() {
		return nil, fmt.Errorf("want a number of up to %d digits, %d of them after the point", d.Precision(), d.Scale())
	}
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	raw := n.FillBytes(make([]byte, max(size, n.BitLen()/8+1)))
	if size > 0 && len(raw) > size {
		return nil, fmt.Errorf("the number does not fit in %d bytes", size)
	}
	for i := 0; negative && i < len(raw); i++ {
		raw[i] = ^raw[i]
	}
	return raw, nil
}
