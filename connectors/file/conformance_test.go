package file_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lifeboat/connectors/conformance"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text) // a buffer takes everything
	w.Close()
	return out.String()
}

// content reads the files that match a pattern, in order of name.
func content(t *testing.T, pattern string) (all []byte) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if must(t, err); strings.HasSuffix(path, ".gz") && len(text) > 0 {
			r, err := gzip.NewReader(bytes.NewReader(text))
			must(t, err)
			text, err = io.ReadAll(r)
			must(t, err)
		}
		all = append(all, text...)
	}
	return all
}

func TestSinkConformance(t *testing.T) {
	for name, rotate := range map[string]conformance.Settings{"out.jsonl": nil, "out.jsonl.gz": {"size": "8KiB"}} {
		t.Run(name, conformance.Sink{ExactlyOnce: true, New: func(t *testing.T) conformance.Target {
			dir := t.TempDir()
			return conformance.Target{
				Settings: conformance.Settings{"type": "file", "path": filepath.Join(dir, name), "rotate": rotate},
				Read: func() [][]byte {
					text := content(t, filepath.Join(dir, "*"+filepath.Ext(name)))
					return slices.Collect(bytes.SplitSeq(bytes.TrimSuffix(text, []byte("\n")), []byte("\n")))
				},
			}
		}}.Run)
	}
}

func TestSourceConformance(t *testing.T) {
	conformance.Source{ExactlyOnce: true, New: func(t *testing.T, values [][]byte) conformance.Origin {
		var halves [2]strings.Builder
		for i, value := range values {
			if value == nil {
				value = []byte("null")
			}
			halves[i%2].WriteString(string(value) + "\n")
		}
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "a.jsonl"), []byte(halves[0].String()), 0o600))
		must(t, os.WriteFile(filepath.Join(dir, "b.jsonl.gz"), []byte(zipped(halves[1].String())), 0o600))
		return conformance.Origin{Settings: conformance.Settings{"type": "file", "paths": filepath.Join(dir, "*")}}
	}}.Run(t)
}
