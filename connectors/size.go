package connectors

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Size is a number of bytes, written in a config or a flag as 512KiB, 1.5GB or 1000.
type Size int64

var sizeUnits = map[string]float64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
}

// UnmarshalText reads a number and an optional unit.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(strings.TrimSpace(string(text)))
	unit := strings.TrimLeft(lower, "0123456789.")
	n, err := strconv.ParseFloat(strings.TrimSuffix(lower, unit), 64)
	scale, known := sizeUnits[strings.TrimSpace(unit)]
	if err != nil || !known || n*scale >= math.MaxInt64 {
		return errors.New("want a size such as 512KiB, 64MiB or 1GB")
	}
	*s = Size(n * scale)
	return nil
}

// MarshalText spells the size exactly, in the largest binary unit that divides it.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Size) String() string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if s == 0 || s%1024 != 0 {
			break
		}
		s, unit = s/1024, larger
	}
	return fmt.Sprintf("%d%s", int64(s), unit)
}

// Set makes a Size usable as a command's flag.
func (s *Size) Set(text string) error { return s.UnmarshalText([]byte(text)) }

// Type names the flag's value in a command's help.
func (*Size) Type() string { return "size" }
