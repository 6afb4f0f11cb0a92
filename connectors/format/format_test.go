package format

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"lifeboat/connectors"
)

// drain returns each record as "offset:value", and each error in its turn.
func drain(d *Decoder) (got []string) {
	for {
		var m connectors.Message
		switch err := d.Next(&m); {
		case errors.Is(err, io.EOF):
			return got
		case errors.As(err, new(*BadLineError)):
			got = append(got, "bad "+err.Error())
		case err != nil:
			return append(got, "fatal "+err.Error())
		case m.Value == nil:
			got = append(got, fmt.Sprintf("%d:tombstone", m.Offset))
		default:
			got = append(got, fmt.Sprintf("%d:%s", m.Offset, m.Value))
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.log", "\uFEFFone\r\n\r\ntwo", "1:one|2:|3:two"},
		{"a.log", "\xff\xfeo\x00", "fatal the text is UTF-16; save it as UTF-8"},
		{"a.csv", "sep=,\na,b\n", "fatal line 1: the first row must be the header; remove the sep= line and set delimiter"},
		{"a.jsonl", "1\r2\r", "bad line 1: invalid JSON: want the end near byte 1; if its lines end in a bare CR, save the file with LF or CRLF"},
		{"a.JSONL", "{\"n\":1.10}\r\n \r\nnull\n{oops\n2", `1:{"n":1.10}|3:tombstone|bad line 4: invalid JSON at byte 1: invalid character 'o' at start of string (expecting '"')|5:2`},
		{"a.csv", "\uFEFF\"id\", note,\r\n\r\n1,\"a,\"\"b\"\"\nc\",\r\n,,\r\n2,5\" pipe,", `3:{"id":"1","note":"a,\"b\"\nc"}|6:{"id":"2","note":"5\" pipe"}`},
		{"a.tsv.gz", "a\tb\n1,2\t3\n", `2:{"a":"1,2","b":"3"}`},
		{"a.csv", "a;b\n1;2\n", `fatal line 1: the header has no commas; set delimiter: ";"`},
		{"a.csv", "a,a\n1,2\n", `fatal line 1: the header names "a" twice`},
		{"a.csv", "a,b\r1,\"2\"\r3,4\r", "fatal line 1: its lines end in a bare CR; save the file with LF or CRLF"},
		{"a.csv", "a,b\n1\n\xe9,2\n", "bad line 2: it has 1 cells, but the header, which must be the first row, has 2|bad line 3: it is not UTF-8; save the file as UTF-8"},
	} {
		for _, in := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			if got := strings.Join(drain(NewDecoder(Config{}.For(c.name), in, Place{})), "|"); got != c.want {
				t.Errorf("%q\ngives %s\nwant  %s", c.text, got, c.want)
			}
		}
	}
}

func TestAnEndlessLineIsRefused(t *testing.T) {
	got := drain(NewDecoder(Config{Format: Lines}, bytes.NewReader(make([]byte, 3*MaxLine)), Place{}))
	if len(got) != 1 || !strings.Contains(got[0], "longer than the limit of 16MiB") {
		t.Errorf("got %.200q", got)
	}
}

func TestAGrowingTextReadsAsTheWholeDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := Config{Format: rapid.SampledFrom([]string{Lines, JSONL, CSV}).Draw(t, "format")}
		lines := rapid.SliceOf(rapid.SampledFrom([]string{"", "1,2", "\"x\ny\",3\r", `{"a":1}`, strings.Repeat("9", 700)})).Draw(t, "lines")
		text := "a,b\n" + strings.Join(lines, "\n") + "\n"
		var got []string
		var place Place
		for size := 0; size < len(text); {
			size = rapid.IntRange(size+1, len(text)).Draw(t, "size")
			var in io.Reader = strings.NewReader(text[:size])
			if size%2 == 0 {
				in = iotest.HalfReader(in) // it cannot seek
			}
			if err := place.Reach(in); err != nil {
				t.Fatal(err)
			}
			d := NewDecoder(config, in, place)
			d.Growing = true
			got, place = append(got, drain(d)...), d.Place()
		}
		if diff := cmp.Diff(drain(NewDecoder(config, strings.NewReader(text), Place{})), got); diff != "" {
			t.Fatal(diff)
		}
		if err := place.Reach(strings.NewReader(text[:len(text)-1] + "?")); !errors.Is(err, ErrOtherText) {
			t.Fatalf("a changed text gives %v", err)
		}
	})
}

func TestTheRecordsFormatHoldsAnyRecord(t *testing.T) {
	deep := strings.Repeat("[", 200) + strings.Repeat("]", 200)
	samples := [][]byte{nil, {}, []byte("null"), []byte(" 1"), []byte("{\n}"), []byte(`{"n":1.10}`), []byte(`"x"`), []byte(deep)}
	content := rapid.OneOf(rapid.SampledFrom(samples), rapid.SliceOf(rapid.Byte()))
	rapid.Check(t, func(t *rapid.T) {
		want := connectors.Message{Offset: 1, Timestamp: rapid.Int64().Draw(t, "time"), Key: content.Draw(t, "key"), Value: content.Draw(t, "value")}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			want.Headers = append(want.Headers, connectors.Header{Key: string(content.Draw(t, "name")), Value: content.Draw(t, "header")})
		}
		config := Config{Format: Records}
		line, _ := config.Append(nil, &connectors.Record{Record: want})
		var got connectors.Message
		if err := NewDecoder(config, bytes.NewReader(line), Place{}).Next(&got); err != nil || !json.Valid(line) {
			t.Fatalf("%s: %v", line, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestValuesAreWrittenOrRefused(t *testing.T) {
	table := Config{Format: CSV, Columns: []string{"a", "b", "c"}}
	for _, c := range []struct {
		config Config
		value  []byte
		want   string
	}{
		{Config{Format: Lines}, nil, "null\n"},
		{Config{Format: Lines}, []byte("{\n \"n\": 1.10\n}"), "{\"n\":1.10}\n"},
		{Config{Format: Lines}, []byte("a\nb"), ""},
		{Config{Format: JSONL}, []byte("text"), ""},
		{table, []byte(`{"c":[1,2],"a":12345678901234567890.10,"b":"x\"y"}`), "12345678901234567890.10,\"x\"\"y\",\"[1,2]\"\n"},
		{table, []byte(`{"a":"","b":null}`), "\"\",,\n"},
		{table, nil, ",,\n"},
		{table, []byte(`{"A":1}`), ""},
	} {
		got, err := c.config.Append(nil, &connectors.Record{Record: connectors.Message{Value: c.value}})
		if string(got) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%q as %s gives %q, %v", c.value, c.config.Format, got, err)
		}
	}
}

// An endless text repeats a pattern after its start.
type endless struct{ start, pattern string }

func (e *endless) Read(p []byte) (n int, _ error) {
	n = copy(p, e.start)
	e.start = e.start[n:]
	return n + copy(p[n:], strings.Repeat(e.pattern, min(len(p)-n, 4<<10)/len(e.pattern)+1)), nil
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	for _, c := range []struct {
		name string
		in   io.Reader
		want string
	}{
		{"a.txt", &endless{"", "x"}, "longer than the limit"},
		{"a.csv", &endless{"a\n\"", "x\n"}, "never closed"},
		{"a.txt.gz", repeated(t, "a.gz", "x"), "longer than the limit"},
		{"a.txt.zst", repeated(t, "a.zst", "x"), "longer than the limit"},
		{"a.txt.zst", strings.NewReader("\x28\xb5\x2f\xfd\x00\xa8\x09\x00\x00x"), "window size"},
		{"a.csv", strings.NewReader("a\n" + strings.Repeat(",", 8<<20)), "more than 16384 cells"},
		{"a.csv", strings.NewReader(strings.Repeat("a", 1<<20) + "\n1\n"), "header"},
		{"a.jsonl", strings.NewReader(strings.Repeat("[", 8<<20)), "max depth"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		text, err := Decompress(c.name, c.in)
		if err == nil {
			err = NewDecoder(Config{}.For(c.name), text, Place{}).Next(new(connectors.Message))
		}
		runtime.ReadMemStats(&after)
		if spent := (after.TotalAlloc - before.TotalAlloc) >> 20; !strings.Contains(fmt.Sprint(err), c.want) || spent > 96 {
			t.Errorf("%s gives %.200v after allocating %d MiB, want %q", c.name, err, spent, c.want)
		}
	}
}

// repeated returns a thousand megabytes of a pattern, compressed.
func repeated(t *testing.T, name, pattern string) io.Reader {
	var member strings.Builder
	compressor, _ := NewCompressor(name)
	compressor.Reset(&member)
	if _, err := io.WriteString(compressor, strings.Repeat(pattern, 1<<20)); errors.Join(err, compressor.Close()) != nil {
		t.Fatal(err)
	}
	return strings.NewReader(strings.Repeat(member.String(), 1000))
}

func FuzzDecoder(f *testing.F) {
	for _, sample := range []string{"a,\"b\"\"\",\n", `"a`, `{"value":1,"headers":[{"key":"a"}]}`, "\"a\nb\",c", "\uFEFF\"a\n\"\n1\n"} {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{Lines, JSONL, CSV, Records} {
			whole := drain(NewDecoder(Config{Format: name}, strings.NewReader(text), Place{}))
			if diff := cmp.Diff(whole, drain(NewDecoder(Config{Format: name}, iotest.OneByteReader(strings.NewReader(text)), Place{}))); diff != "" {
				t.Fatalf("%q as %s, read a byte at a time: %s", text, name, diff)
			}
		}
		want, err := csv.NewReader(strings.NewReader(text)).Read()
		if err != nil || strings.Contains(text, "\r") || text[0] == '\n' {
			return
		}
		row := []byte(text + "\n")
		cells, err := splitRow(nil, row[:new(search).lineEnd(row, &Config{Format: CSV})], ',')
		if got := fmt.Sprintf("%q", cells); err != nil || got != fmt.Sprintf("%q", want) {
			t.Fatalf("%q splits into %s, %v, want %q", text, got, err, want)
		}
	})
}
