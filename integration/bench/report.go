//go:build bench

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"lifeboat/integration/harness"
)

type result struct {
	row
	Ours, Peer []sample
}

func (r row) file() string { return harness.Cache("bench", "results", r.name+".json") }

func (r result) keep(t harness.T) {
	harness.Check(t, os.MkdirAll(filepath.Dir(r.file()), 0o755))
	writeJSON(t, r.file(), r)
}

// kept returns the row's last result, if it has one.
func kept(t harness.T, r row) []result {
	if _, err := os.Stat(r.file()); err != nil {
		t.Logf("%s has not been run", r.name)
		return nil
	}
	res := result{row: r}
	readJSON(t, r.file(), &res)
	return []result{res}
}

func writeJSON(t harness.T, path string, v any) {
	data, err := json.Marshal(v)
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(path, data, 0o644))
}

func readJSON(t harness.T, path string, v any) {
	data, err := os.ReadFile(path)
	harness.Check(t, err)
	harness.Check(t, json.Unmarshal(data, v))
}

// median is the run with the middle figure, but with the highest peak RSS of all the runs.
func median(samples []sample) sample {
	if len(samples) == 0 {
		return sample{}
	}
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(a.Figure, b.Figure) })
	middle := sorted[len(sorted)/2]
	for _, s := range samples {
		middle.PeakRSS = max(middle.PeakRSS, s.PeakRSS)
	}
	return middle
}

// ratio is the peer's figure over ours, or 0 without a peer.
func (r result) ratio() float64 { return median(r.Peer).Figure / median(r.Ours).Figure }

func (r result) missed() bool { return len(r.Peer) > 0 && r.ratio() < r.target }

var columns = []string{"row", "Lifeboat", "peer", "ratio", "target", "CPU, s", "peak RSS, MiB", "stored, MB", "servers' CPU, s", "note"}

// cells are in the order of columns. A pair is Lifeboat's, then the peer's.
func (r result) cells() []string {
	ours, peer := median(r.Ours), median(r.Peer)
	pair := func(decimals int, of func(sample) float64) string {
		return joined(" / ", number(of(ours), decimals), number(of(peer), decimals))
	}
	figure := func(s sample) string {
		if s.Figure == 0 {
			return ""
		}
		return fmt.Sprintf("%.3g %s", s.Figure, cmp.Or(r.unit, "s"))
	}
	var ratio, target string
	if len(r.Peer) > 0 {
		ratio = fmt.Sprintf("%.2fx", r.ratio())
	}
	if r.target > 0 {
		target = fmt.Sprintf("%gx", r.target)
		if r.missed() {
			target += ", missed"
		}
	}
	return []string{
		"`" + r.name + "`", figure(ours), figure(peer), ratio, target,
		pair(1, func(s sample) float64 { return s.CPU.Seconds() }),
		pair(0, func(s sample) float64 { return float64(s.PeakRSS) / (1 << 20) }),
		pair(0, func(s sample) float64 { return float64(s.Stored) / 1e6 }),
		pair(1, func(s sample) float64 { return s.ServerCPU.Seconds() }),
		joined(" / ", ours.Note, peer.Note),
	}
}

func number(v float64, decimals int) string {
	if v == 0 {
		return ""
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

func joined(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// printTables prints a table for each area and peer, without the columns that none of its rows fill.
func printTables(w io.Writer, results []result) {
	var titles []string
	tables := map[string][][]string{}
	for _, r := range results {
		area, _, _ := strings.Cut(r.name, "/")
		title := joined(", against ", area, r.peer)
		if tables[title] == nil {
			titles = append(titles, title)
		}
		tables[title] = append(tables[title], r.cells())
	}
	for _, title := range titles {
		fmt.Fprintf(w, "\n%s\n\n", title)
		body := tables[title]
		for _, line := range append([][]string{columns, slices.Repeat([]string{"---"}, len(columns))}, body...) {
			for i, cell := range line {
				if slices.ContainsFunc(body, func(cells []string) bool { return cells[i] != "" }) {
					fmt.Fprintf(w, "| %s ", cell)
				}
			}
			fmt.Fprintln(w, "|")
		}
	}
}
