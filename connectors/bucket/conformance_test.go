package bucket

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"

	"lifeboat/connectors/conformance"
	"lifeboat/connectors/format"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stored returns the values of the objects in a folder's subfolders, in order of name.
func stored(t *testing.T, dir string) (values [][]byte) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*", "part-*"))
	must(t, err)
	for _, path := range paths {
		if filepath.Ext(path) == ".parquet" {
			values = append(values, parquetValues(t, path)...)
			continue
		}
		data, err := os.ReadFile(path)
		must(t, err)
		r, err := format.Decompress(path, bytes.NewReader(data))
		must(t, err)
		text, err := io.ReadAll(r)
		must(t, err)
		values = append(values, bytes.Split(bytes.TrimSuffix(text, []byte("\n")), []byte("\n"))...)
	}
	return values
}

func parquetValues(t *testing.T, path string) (values [][]byte) {
	rows, err := parquet.ReadFile[struct {
		ID        int64  `parquet:"id,optional"`
		Text      string `parquet:"text,optional"`
		Tombstone bool   `parquet:"_tombstone,optional"`
	}](path)
	must(t, err)
	for _, row := range rows {
		if values = append(values, nil); !row.Tombstone {
			values[len(values)-1] = fmt.Appendf(nil, `{"id":%d,"text":%q}`, row.ID, row.Text)
		}
	}
	return values
}

func TestSinkConformance(t *testing.T) {
	for _, name := range []string{"jsonl", "parquet"} {
		t.Run(name, conformance.Sink{ExactlyOnce: true, New: func(t *testing.T) conformance.Target {
			dir := t.TempDir()
			return conformance.Target{
				Settings: conformance.Settings{"type": "bucket", "url": dir, "path": "{topic}", "format": name},
				Read:     func() [][]byte { return stored(t, dir) },
			}
		}}.Run)
	}
}

func TestSourceConformance(t *testing.T) {
	conformance.Source{ExactlyOnce: true, New: func(t *testing.T, values [][]byte) conformance.Origin {
		dir, n := t.TempDir(), 0
		for some := range slices.Chunk(values, 1500) {
			var text []byte
			for _, value := range some {
				if value == nil {
					value = []byte("null")
				}
				text = append(append(text, value...), '\n')
			}
			put(t, dir, fmt.Sprintf("%03d.jsonl%s", n, []string{"", ".gz", ".zst"}[n%3]), string(text))
			n++
		}
		return conformance.Origin{Settings: conformance.Settings{"type": "bucket", "url": dir, "topic": "in"}}
	}}.Run(t)
}

// put writes an object, compressed as its name says.
func put(t *testing.T, dir, key, text string) {
	t.Helper()
	data := bytes.NewBufferString(text)
	if compressor, _ := format.NewCompressor(key); compressor != nil {
		data.Reset()
		compressor.Reset(data)
		_, err := io.WriteString(compressor, text)
		must(t, err)
		must(t, compressor.Close())
	}
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, key)), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, key), data.Bytes(), 0o600))
}
