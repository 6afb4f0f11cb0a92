package columnar

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	"lifeboat/connectors"
)

type tester interface{ Fatalf(string, ...any) }

func encode(t tester, table *Table, values ...string) (file []byte, faults []error) {
	records := make([]connectors.Record, len(values))
	for i, value := range values {
		records[i].Offset, records[i].Value = int64(i), []byte(value)
	}
	var out bytes.Buffer
	faults = make([]error, len(values))
	if _, err := table.Encode(&out, records, faults); err != nil {
		t.Fatalf("encode: %v", err)
	}
	return out.Bytes(), faults
}

func newTable(t tester, pins Pins) *Table {
	table, err := NewTable(nil, pins, "snappy")
	if err != nil {
		t.Fatalf("pins: %v", err)
	}
	return table
}

func spell(t *Type) string {
	switch t.Kind {
	case List:
		return "[" + spell(t.item()) + "]"
	case Struct:
		var fields []string
		for _, name := range slices.Sorted(maps.Keys(t.Fields)) {
			fields = append(fields, name+":"+spell(t.Fields[name]))
		}
		return "{" + strings.Join(fields, " ") + "}"
	}
	return t.String()
}

func TestColumnsWidenRatherThanChangeAValue(t *testing.T) {
	for values, want := range map[string]string{
		`1 null`: "int64", `1 2.5`: "double", `0.30000000000000004 0.10000000000000001 1e300 0.0`: "double",
		`9007199254740993`: "int64", `9007199254740993 0.5`: "json", `0.5 9007199254740993`: "json", `18446744073709551616`: "json",
		`0.1234567890123456789`: "json", `1e999`: "json", `1e-999`: "json", `1 "1"`: "json", `true`: "boolean",
		`[] [1] [2.5,null]`: "[double]", `{} {"a":null} {"b":"x"}`: "{a: b:string}", `{"a":1} [1]`: "json", `{"":1}`: "json",
	} {
		table := newTable(t, nil)
		var records []string
		for value := range strings.FieldsSeq(values) {
			records = append(records, `{"v":`+value+`}`)
		}
		_, faults := encode(t, table, records...)
		if got := spell(table.Schema().Fields["v"]); got != want || slices.ContainsFunc(faults, func(err error) bool { return err != nil }) {
			t.Errorf("%s: got %s %v, want %s", values, got, faults, want)
		}
	}
}

func TestRecordsThatAreRefused(t *testing.T) {
	table := newTable(t, Pins{"items[].price": "DECIMAL(4, 2)", "at": "timestamp"})
	cases := [][2]string{
		{`{"items":[{"price":99.990},{"price":-1e-2}],"at":"2026-01-01T01:00:00.5+01:00"}`, "<nil>"},
		{`{"items":[{"price":100}]}`, "decimal(4,2)"}, {`{"items":[{"price":0.001}]}`, "decimal(4,2)"}, {`{"items":1}`, "list"},
		{`{"at":"2026-01-01"}`, "timestamp"}, {`{"a":1,"a":2}`, "twice"}, {`{"_key":1}`, "_key"}, {`[1]`, "not a JSON object"}, {`{"new":1`, "invalid JSON"},
	}
	for _, c := range cases {
		if _, faults := encode(t, table, `{}`, c[0]); faults[0] != nil || !strings.Contains(fmt.Sprint(faults[1]), c[1]) {
			t.Errorf("%s: got %v, want %s", c[0], faults, c[1])
		}
	}
	for _, pins := range []Pins{{"a": "float"}, {"a": "decimal(19,2)"}, {"a": "int64", "a.b": "int64"}, {"a..b": "json"}, {"_key": "string"}} {
		if pins.Validate() == nil {
			t.Errorf("%v is taken", pins)
		}
	}
}

func TestAMapDoesNotBecomeEndlessColumns(t *testing.T) {
	var values []string
	for i := range 2 * maxNestedFields {
		values = append(values, fmt.Sprintf(`{"counts":{"user-%d":1}}`, i))
	}
	table := newTable(t, nil)
	if encode(t, table, values...); spell(table.Schema()) != "{counts:json}" {
		t.Errorf("got %.200s", spell(table.Schema()))
	}
}

// plain brings a value read from JSON or from Parquet to one form, in which a null field is an absent one.
func plain(t *Type, v any, stored bool) any {
	if stored && v != nil && (t.Kind == JSON || t.Kind == Struct && len(t.Fields) == 0) {
		if text, ok := v.(string); ok && json.Valid([]byte(text)) && t.Kind == Struct {
			_ = json.Unmarshal([]byte(text), &v)
		}
		return plain(new(Type), v, false)
	}
	switch v := v.(type) {
	case map[string]any:
		fields := map[string]any{}
		for name, value := range v {
			if value != nil && recordColumns[name] == nil {
				fields[name] = plain(t.clone(new(int)).field(name), value, stored)
			}
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range v {
			items = append(items, plain(t.clone(new(int)).item(), item, stored))
		}
		return items
	case int64:
		return float64(v)
	}
	return v
}

func jsonValue(depth int) *rapid.Generator[any] {
	scalar := rapid.SampledFrom([]any{nil, nil, 1, 2, 3, 2.5, "x\n"})
	if depth == 0 {
		return scalar
	}
	return rapid.OneOf(scalar, rapid.SliceOfN(jsonValue(depth-1), 0, 3).AsAny(), jsonObject(depth-1).AsAny())
}

func jsonObject(depth int) *rapid.Generator[map[string]any] {
	return rapid.MapOfN(rapid.SampledFrom([]string{"A", "b", "c", "d", "e", "f"}), jsonValue(depth), 0, 3)
}

func TestValuesAreReadBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var values []string
		for _, object := range rapid.SliceOfN(jsonObject(3), 1, 4).Draw(t, "records") {
			text, _ := json.Marshal(object)
			values = append(values, string(text))
		}
		table := newTable(t, nil)
		piece, _ := encode(t, table, values...)
		var joined bytes.Buffer
		if err := table.Join(&joined, table.Schema(), [][]byte{piece, piece}); err != nil {
			t.Fatal(err)
		}
		reader := parquet.NewReader(bytes.NewReader(joined.Bytes()))
		for _, value := range slices.Concat(values, values) {
			var want any
			_ = json.Unmarshal([]byte(value), &want)
			got := map[string]any{}
			if err := reader.Read(&got); err != nil {
				t.Fatal(err)
			}
			gotText, _ := json.Marshal(plain(table.Schema(), got, true))
			if wantText, _ := json.Marshal(plain(new(Type), want, false)); !bytes.Equal(gotText, wantText) {
				t.Fatalf("under %s\ngot  %s\nwant %s", spell(table.Schema()), gotText, wantText)
			}
		}
	})
}

func FuzzEncode(f *testing.F) {
	f.Add(`{"a":[1,{"b":2}]}`, `{"a":[[]],"c":{}}`)
	f.Add(`{"a":1.5e1}`, `-0.0120`)
	f.Fuzz(func(t *testing.T, first, second string) {
		file, faults := encode(t, newTable(t, nil), first, second)
		opened, err := parquet.OpenFile(bytes.NewReader(file), int64(len(file)))
		if kept := len(slices.DeleteFunc(faults, func(err error) bool { return err != nil })); err != nil || opened.NumRows() != int64(kept) {
			t.Fatalf("%d records were taken: %v", kept, err)
		}
		var number json.Number
		if len(second) > 30 || json.Unmarshal([]byte(second), &number) != nil || string(number) != second {
			return
		}
		if n, fits := parseDecimal([]byte(second), 18, 3); fits && n != 0 {
			if want, _ := new(big.Rat).SetString(second); want.Cmp(big.NewRat(n, 1000)) != 0 {
				t.Fatalf("%s became %d thousandths", second, n)
			}
		}
	})
}
