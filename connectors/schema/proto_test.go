package schema

import (
	"bytes"
	"errors"
	"runtime"
	"strings"
	"testing"
)

const everything = `syntax = "proto3";
import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
message All {
  enum Colour { NONE = 0; RED = 1; BELOW = -1; }
  string s = 3; bytes b = 1; bool t = 2; int32 i = 4; sint32 si = 5; uint32 u = 6; int64 l = 7; sint64 sl = 8; uint64 ul = 9;
  fixed32 f4 = 10; sfixed32 s4 = 11; fixed64 f8 = 12; sfixed64 s8 = 13; float f = 14; double d = 15; Colour c = 16;
  oneof choice { string x = 17; int32 y = 18; All z = 19; }
  optional int32 may_be = 20; repeated sint32 ns = 21; repeated double loose = 22 [packed = false]; repeated string ss = 23; repeated All more = 24;
  map<string, int32> m = 25; map<string, All> mm = 26; google.protobuf.Timestamp at = 27; google.protobuf.Value v = 28;
}`

var usual = []string{
	`{}`,
	`{"s":"é\n\"\u0001","b":"AP8=","t":true,"i":-1,"si":-2,"u":4294967295,"l":"-9223372036854775808","sl":-3,"ul":"18446744073709551615"}`,
	`{"f4":1,"s4":-1,"f8":2,"s8":"-2","f":1e-7,"d":-0.0,"c":"BELOW","y":0,"mayBe":0,"s":"","i":null}`,
	`{"ns":[0,-1,300],"loose":[0,1e21],"ss":["","a"],"more":[{},{"z":{"c":7,"ns":[]}}],"x":"` + strings.Repeat("x", 200) + `"}`,
	`{"m":{"b":0,"":1,"a":2},"mm":{"k":{"i":1}},"at":"2026-03-01T00:00:00.500Z","v":null}`,
}

func mustProto(t testing.TB, ignoreUnknown bool) protoCodec {
	schema, err := compileProto(source{name: "all.proto", text: everything}, ignoreUnknown)
	if err != nil {
		t.Fatal(err)
	}
	c, _, err := schema.byName("")
	if err != nil {
		t.Fatal(err)
	}
	return c.(protoCodec)
}

func TestUsualRecordsTakeTheShortcut(t *testing.T) {
	c := mustProto(t, false)
	for _, text := range usual {
		data, err := c.directFromJSON(nil, []byte(text))
		if err == nil {
			_, err = c.directToJSON(data)
		}
		if err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzTheShortcutAgreesWithTheLibrary(f *testing.F) {
	codecs := []protoCodec{mustProto(f, false), mustProto(f, true)}
	for _, text := range append(usual, `{"i":1,"i":2}`, `{"x":"","y":1}`, `{"new":[1],"i":"1e1","b":"_w"}`, `{"m":{"a":1,"a":2},"f":"NaN"}`) {
		data, _ := codecs[1].fromJSON(nil, []byte(text))
		f.Add([]byte(text))
		f.Add(data)
		f.Add(append(data, data...))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, c := range codecs {
			if got, err := c.directFromJSON(nil, input); err == nil {
				if want, err := c.libraryFromJSON(nil, c.plan, input); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("%s becomes %x, want %x, %v", input, got, want, err)
				}
			}
			if got, err := c.directToJSON(input); err == nil {
				if want, err := c.libraryToJSON(nil, c.plan, input); err != nil || !bytes.Equal(got, want) {
					t.Fatalf("%x becomes %s, want %s, %v", input, got, want, err)
				}
			}
		}
	})
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	c, nulls := mustProto(t, false), mustAvro(t, `{"type":"array","items":"null"}`)
	tree := mustAvro(t, `{"type":"record","name":"a","fields":[{"name":"s","type":["null","string"]},
		{"name":"n","type":["null","a",{"type":"map","values":["string","a"]}]}]}`)
	empties := bytes.Repeat([]byte("\xc2\x01\x00"), 1<<20)
	long := `{"s":"` + strings.Repeat("x", 1<<20) + `","n":1}`
	for name, convert := range map[string]func() ([]byte, error){
		"a huge length":                  func() ([]byte, error) { return c.toJSON([]byte("\x1a\xff\xff\xff\xff\xff\xff\xff\xff\x7f")) },
		"empty messages":                 func() ([]byte, error) { return c.toJSON(empties) },
		"empty messages for the library": func() ([]byte, error) { return c.toJSON(append([]byte("\x88\x01\x00"), empties...)) },
		"deep JSON":                      func() ([]byte, error) { return c.fromJSON(nil, bytes.Repeat([]byte(`{"z":`), 1<<16)) },
		"wide JSON for the library": func() ([]byte, error) {
			return c.fromJSON(nil, []byte(`{"i":1e0,"more":[`+strings.Repeat("{},", 1<<20)+"{}]}"))
		},
		"a huge Avro length": func() ([]byte, error) { return tree.toJSON([]byte("\x02\xfe\xff\xff\xff\xff\xff\xff\xff\x7f")) },
		"a huge Avro count":  func() ([]byte, error) { return nulls.toJSON([]byte("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f")) },
		"Avro unions that keep failing": func() ([]byte, error) {
			return tree.fromJSON(nil, []byte(strings.Repeat(`{"n":`, 30)+long+strings.Repeat("}", 30)))
		},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := convert()
		runtime.ReadMemStats(&after)
		if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || errors.Is(err, errUnusual) || spent > 128 {
			t.Errorf("%s gives %.200v after allocating %d MiB", name, err, spent)
		}
	}
}
