package exec_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"lifeboat/connectors/conformance"
	_ "lifeboat/connectors/exec"
)

// The test binary is the program too: "emit FILE" or "store FILE".
func TestMain(m *testing.M) {
	if role := map[string]func(string) error{"emit": emit, "store": store}[os.Getenv("ROLE")]; role != nil {
		if err := role(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	conformance.Main(m)
}

func emit(path string) error {
	var start struct{ Cursor string }
	if err := json.NewDecoder(os.Stdin).Decode(&start); err != nil {
		return err
	}
	from, _ := strconv.Atoi(start.Cursor)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	for i, value := range bytes.Split(text, []byte("\n"))[from:] {
		fmt.Fprintf(out, `{"value":%s,"cursor":"%d"}`+"\n", value, from+i+1)
	}
	return out.Flush()
}

// store keeps nothing that it has not been asked to flush.
func store(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	var pending []byte
	for in := json.NewDecoder(os.Stdin); err == nil; {
		var line struct {
			Type  string
			Value json.RawMessage
		}
		switch err = in.Decode(&line); {
		case err != nil:
		case line.Type == "flush":
			_, err = f.Write(pending)
			pending = nil
			fmt.Println(`{"type":"flushed"}`)
		case line.Type == "":
			pending = append(append(pending, line.Value...), '\n')
		}
	}
	return nil
}

func settings(t *testing.T, role, path string) conformance.Settings {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return conformance.Settings{"type": "exec", "command": []string{self, path}, "env": conformance.Settings{"ROLE": role}}
}

func TestSourceConformance(t *testing.T) {
	conformance.Source{ExactlyOnce: true, New: func(t *testing.T, values [][]byte) conformance.Origin {
		if last := len(values) - 1; values[last] == nil {
			values[last] = []byte("null")
		}
		path := filepath.Join(t.TempDir(), "values")
		if err := os.WriteFile(path, bytes.Join(values, []byte("\n")), 0o600); err != nil {
			t.Fatal(err)
		}
		return conformance.Origin{Settings: settings(t, "emit", path)}
	}}.Run(t)
}

func TestSinkConformance(t *testing.T) {
	conformance.Sink{New: func(t *testing.T) conformance.Target {
		path := filepath.Join(t.TempDir(), "stored")
		return conformance.Target{Settings: settings(t, "store", path), Read: func() [][]byte {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			return slices.Collect(bytes.SplitSeq(bytes.TrimSuffix(text, []byte("\n")), []byte("\n")))
		}}
	}}.Run(t)
}
