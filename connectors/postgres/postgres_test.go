package postgres

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgtype"
	"pgregory.net/rapid"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

var (
	textType  = &dataType{oid: pgtype.TextOID, cast: "text"}
	intType   = &dataType{oid: pgtype.Int4OID, cast: "integer"}
	textsType = &dataType{oid: pgtype.TextArrayOID, element: textType}
)

func testTable(name string, watched bool) *table {
	t := newTable(layout{name: name, watched: watched, columns: []column{
		{Name: "id", Key: true, Required: true, typ: intType}, {Name: "a", typ: textType}, {Name: "b", typ: textsType},
	}}, nil)
	t.onStray = func(string) {}
	return t
}

// A model is tables' rows by table and key, and the order in which triggers would fire.
type model struct {
	Rows  map[string]map[string]string
	Fired []int64
}

func (m *model) apply(r *row) {
	id, _ := strconv.Atoi(string(r.cells[0]))
	key := fmt.Sprint(r.shape.table.name, id)
	if r.shape.table.watched {
		m.Fired = append(m.Fired, r.record.Offset)
	}
	if r.shape.deletes {
		delete(m.Rows, key)
		return
	}
	values := map[string]string{}
	maps.Copy(values, m.Rows[key])
	for i, c := range r.shape.columns[1:] {
		values[c.Name] = string(r.cells[i+1])
	}
	m.Rows[key] = values
}

func TestAPlanDoesWhatTheRowsDoInTurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tables := []*table{testTable("x", false), testTable("y", rapid.Bool().Draw(t, "watched"))}
		tables[0].columns[2].Required = rapid.Bool().Draw(t, "partial")
		l := newLoad(connectors.NewMemory(1 << 20))
		for n := range rapid.Int64Range(0, 60).Draw(t, "rows") {
			r := connectors.Record{Record: connectors.Message{Offset: n, Key: []byte(rapid.SampledFrom([]string{"1", "2", "3", "1", "2", "01"}).Draw(t, "key"))}}
			if fields := rapid.SampledFrom([]string{"", `{"a":%d}`, `{"b":%d}`, `{"a":%d,"b":%[1]d}`}).Draw(t, "fields"); fields != "" {
				r.Value = fmt.Appendf(nil, fields, n)
			}
			l.add(rapid.SampledFrom(tables).Draw(t, "table"), &r, true)
		}
		want, got := model{Rows: map[string]map[string]string{}}, model{Rows: map[string]map[string]string{}}
		for i := range l.rows {
			want.apply(&l.rows[i])
		}
		for _, step := range plan(l.rows) {
			keys := map[string]bool{}
			for _, r := range step.rows {
				if keys[string(r.cells[0])] || r.shape != step.shape {
					t.Fatalf("the row at offset %d does not belong in its step", r.record.Offset)
				}
				keys[string(r.cells[0])] = true
				got.apply(r)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestAKeyInTwoSpellingsKeepsItsOrder(t *testing.T) {
	for partial, want := range map[bool]string{false: "[[0 1] [2]]", true: "[[0] [1] [2]]"} {
		l, table := newLoad(connectors.NewMemory(1<<20)), testTable("x", false)
		table.columns[2].Required = partial
		for n, key := range []string{"1", "01", "1"} {
			l.add(table, &connectors.Record{Record: connectors.Message{Offset: int64(n), Key: []byte(key), Value: []byte(`{"a":1}`)}}, true)
		}
		var got [][]int64
		for i, step := range plan(l.rows) {
			got = append(got, nil)
			for _, r := range step.rows {
				got[i] = append(got[i], r.record.Offset)
			}
		}
		if fmt.Sprint(got) != want {
			t.Errorf("partial %v: got %v, want %s", partial, got, want)
		}
	}
}

func TestMixedRowsTakeFewSteps(t *testing.T) {
	l, table := newLoad(connectors.NewMemory(1<<20)), testTable("x", false)
	for n := range 900 {
		value := [][]byte{nil, []byte(`{"a":1}`), []byte(`{"b":[]}`)}[n%3]
		l.add(table, &connectors.Record{Record: connectors.Message{Key: fmt.Append(nil, n%300), Value: value}}, true)
	}
	if steps := plan(l.rows); len(steps) != 3 || len(steps[0].rows) != 100 {
		t.Fatalf("%d steps, the first with %d rows", len(steps), len(steps[0].rows))
	}
}

func TestArraysSurviveBothWays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune(`a"\{}, NUL` + "\né")))
		want := rapid.SliceOf(rapid.SliceOf(rapid.Ptr(text, true))).Draw(t, "array")
		value, _ := json.Marshal(want)
		literal, err := fromJSON(textsType, value)
		if err != nil {
			t.Fatal(err)
		}
		var got [][]*string
		if err := json.Unmarshal(appendJSON(nil, textsType, literal), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func FuzzParsing(f *testing.F) {
	for _, sample := range []string{`{"id":1,"A":"\u0000"}`, `{"b":[[1,null],"x"]}`, ` "1" `, `{a,"b\"",NULL}`, `{"`, "2026-01-01 00:00:00+00"} {
		f.Add([]byte(sample), []byte(sample))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		l := newLoad(connectors.NewMemory(1 << 20))
		l.add(testTable("x", false), &connectors.Record{Record: connectors.Message{Key: key, Value: value}}, true)
		if r := l.rows[0]; r.fault == nil && (r.cells[0] == nil || len(r.cells) != len(r.shape.columns) || value != nil && jsonscan.Check(value) != nil) {
			t.Fatalf("%q, %q became %q", key, value, r.cells)
		}
		for _, typ := range []*dataType{textsType, {oid: pgtype.ByteaOID}, {oid: pgtype.TimestamptzOID}, {oid: pgtype.NumericOID}} {
			appendJSON(nil, typ, value)
		}
	})
}

func TestSlotNames(t *testing.T) {
	seen := map[string]bool{}
	for _, pipeline := range []string{"a_b", "a-b", "a.b", "A-b", fmt.Sprintf("%0100d", 1), fmt.Sprintf("%0100d", 2)} {
		name := slotName(pipeline)
		if seen[name] || !plainName.MatchString(name) {
			t.Errorf("%s gets the slot %s", pipeline, name)
		}
		seen[name] = true
	}
}
