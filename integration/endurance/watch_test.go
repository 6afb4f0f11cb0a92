//go:build interop

package endurance_test

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	h "lifeboat/integration/harness"
)

// A gauge is something that a process may leak. Slack is what it may gain by chance: a buffer
// pool that fills, or connections that happened to be down at the start.
type gauge struct {
	name, metric string
	unit, slack  float64
}

const files = "files"

var gauges = []gauge{
	{"RSS, MiB", "process_resident_memory_bytes", 1 << 20, 24},
	{"heap goal, MiB", "go_memstats_next_gc_bytes", 1 << 20, 16}, // twice the live heap
	{"goroutines", "go_goroutines", 1, 20},
	{"file handles", "process_open_fds", 1, 10},
	{files, "", 1, 4},
}

// A watch samples one process, and counts the files in its folders, such as temporary ones.
type watch struct {
	name, http string
	process    *h.Process
	folders    []string
	samples    map[gauge][]float64
}

func (w *world) watchDaemon() *watch {
	folders := []string{w.steady.temp, filepath.Join(w.eventsFolder.URL, ".tmp"), filepath.Dir(w.paidFile), filepath.Dir(w.steady.config)}
	return &watch{"daemon", w.steady.http, w.steady.Process, folders, map[gauge][]float64{}}
}

func (w *world) watchBroker() *watch {
	node := w.broker.Nodes[0]
	return &watch{"broker", w.brokerHTTP, node.Process, []string{w.brokerTemp, node.Dir}, map[gauge][]float64{}}
}

func get(addr, path string) (string, error) {
	resp, err := (&http.Client{Timeout: h.Patience}).Get("http://" + addr + path)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

func (w *watch) sample(t *testing.T) {
	metrics, err := get(w.http, "/metrics")
	if err != nil {
		t.Fatalf("the %s: %v\n%s", w.name, err, w.process.Output())
	}
	for _, g := range gauges {
		var value float64
		if g.name == files {
			value = w.countFiles()
		} else {
			_, rest, _ := strings.Cut(metrics, "\n"+g.metric+" ")
			text, _, _ := strings.Cut(rest, "\n")
			value, err = strconv.ParseFloat(text, 64)
			h.Check(t, err)
		}
		w.samples[g] = append(w.samples[g], value/g.unit)
	}
}

func (w *watch) countFiles() (n float64) {
	for _, folder := range w.folders {
		_ = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
			// Files come and go meanwhile, and segments hold data.
			if err == nil && !entry.IsDir() && !slices.Contains([]string{".log", ".index"}, filepath.Ext(entry.Name())) {
				n++
			}
			return nil
		})
	}
	return n
}

// mustBeFlat fails if the last third of the run is mostly above all of the first.
func (w *watch) mustBeFlat(t *testing.T) {
	t.Logf("the %s used %.1f%% of a core; median (least to most) by thirds:", w.name, 100*w.process.CPU().Seconds()/w.process.Age().Seconds())
	for _, g := range gauges {
		all := w.samples[g]
		n := len(all) / 3
		thirds := [][]float64{all[:n], all[n : len(all)-n], all[len(all)-n:]}
		var line string
		for _, third := range thirds {
			slices.Sort(third)
			line += fmt.Sprintf("  %.0f (%.0f to %.0f)", third[len(third)/2], third[0], slices.Max(third))
		}
		t.Logf("  %-15s%s", g.name, line)
		if n < 10 { // so few samples may all miss the usual level
			g.slack *= 3
		}
		if thirds[2][n/2] > slices.Max(thirds[0])+g.slack {
			t.Errorf("the %s has a leak: %s", w.name, g.name)
		}
	}
}
