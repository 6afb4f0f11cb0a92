package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var samples = []string{
	``, ` `, `null`, `nul`, `truex`, `-`, `-0`, `01`, `1.`, `1e`, `1.5E+10`, `12345678901234567890123`, `{}`, `[]`, `[1,]`, `{"a":1,}`,
	`{"a" : [ 1 , {"b":null} ] , "c":"d"}`, `{"a"}`, `{a:1}`, `[1 2]`, `{} {}`, "1\x00", `"a longer string, with \"quotes\" and \\"`,
	`"\u00e9\ud83d\ude00 é 😀\/"`, `"\ud83d"`, `"\ude00\ud83d"`, `"\u12"`, `"\u+123"`, `"\x"`, "\"12345678\ttab\"", "\"12345678\xff\"", `"open`,
}

// FuzzAgainstStandardLibrary allows three differences: bytes that are not
// UTF-8 and half surrogate pairs, which encoding/json replaces, and depth.
func FuzzAgainstStandardLibrary(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > MaxDepth {
			return
		}
		if err, want := Check(data), json.Valid(data) && utf8.Valid(data); (err == nil) != want {
			t.Fatalf("Check(%q) = %v, want valid: %v", data, err, want)
		} else if want && KindOf(data) == String {
			var text string
			_ = json.Unmarshal(data, &text)
			if got, err := Unquote(data); err == nil && string(got) != text || err != nil && !strings.Contains(text, "\ufffd") {
				t.Fatalf("Unquote(%q) = %q, %v, want %q", data, got, err, text)
			}
		}
		if err := Scan(data, walk); err == nil && Check(data) != nil {
			t.Fatalf("%q can be walked", data)
		}
		if utf8.Valid(data) {
			var back string
			if err := json.Unmarshal(AppendString(nil, data), &back); err != nil || back != string(data) {
				t.Fatalf("%q came back as %q, %v", data, back, err)
			}
		}
	})
}

func walk(s *Scanner) error {
	switch s.Peek() {
	case Object:
		return s.Object(func([]byte) error { return walk(s) })
	case Array:
		return s.Array(func() error { return walk(s) })
	default:
		return s.Skip()
	}
}

func TestMembersAndElements(t *testing.T) {
	var got []string
	err := Members([]byte(` {"\u0061": 1.10, "b": [ "x" , {"y":[]} ]} `), func(name, value []byte) error {
		got = append(got, string(name), string(value))
		if KindOf(value) != Array {
			return nil
		}
		return Elements(value, func(value []byte) error {
			got = append(got, string(value))
			return nil
		})
	})
	if want := []string{"a", "1.10", "b", `[ "x" , {"y":[]} ]`, `"x"`, `{"y":[]}`}; err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %q, %v, want %q", got, err, want)
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	if err := Check(nested(MaxDepth)); err != nil {
		t.Error(err)
	}
	if err := Check(nested(MaxDepth + 1)); !errors.Is(err, ErrInvalid) {
		t.Errorf("too deep: %v", err)
	}
	if _, err := Unquote([]byte(`"\ud83d!"`)); !errors.Is(err, ErrInvalid) {
		t.Errorf("half a surrogate pair: %v", err)
	}
}
