//go:build bench

// Command bench measures Lifeboat beside its peers and prints Markdown tables.
//
// Each area has a file that adds its rows with [register]. Figures are kept between calls, so a
// table can be filled in a row at a time and printed with -table. docs/benchmarks.md has the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"syscall"

	"lifeboat/integration/harness"
)

var (
	pick    = flag.String("rows", "", "regular expression that picks rows by name")
	list    = flag.Bool("list", false, "only list the rows")
	table   = flag.Bool("table", false, "only print the figures kept from earlier calls")
	alone   = flag.Bool("alone", false, "leave out the peer, and keep no figures")
	runs    = flag.Int("runs", 3, "timed runs of each tool")
	warmups = flag.Int("warm", 2, "untimed runs of Lifeboat that warm the servers")
	checked = flag.Bool("check", true, "check the copy after each timed run; without it no figures are kept")
	chart   = flag.String("chart", "", "also draw the ratios to other tools into this SVG file")
	profile = flag.String("profile", "", "write the CPU profile of Lifeboat's last run to this file")
)

// row is one comparison.
type row struct {
	name   string  // "area/what"; each area is printed as a table
	peer   string  // what Lifeboat is compared with
	unit   string  // of sample.Figure; "s" if empty
	target float64 // the least ratio of the peer's figure to ours; 0 for none

	// prepare does the untimed work. It may return no peer, and should spare itself the peer's
	// share when *alone is set. What it starts on t lasts until the row is done.
	prepare func(t harness.T) (ours, peer contender)
}

// contender makes one run. It checks its copy if check is set, and leaves the servers as it found
// them. What it starts on t lasts for this run.
type contender func(t harness.T, check bool) sample

// both prepares a row whose sides share nothing. A nil peer is left out.
func both(ours, peer func(harness.T) contender) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (contender, contender) {
		if peer == nil || *alone {
			return ours(t), nil
		}
		return ours(t), peer(t)
	}
}

var rows []row

func register(r ...row) { rows = append(rows, r...) }

type benchmark struct{}

func main() {
	flag.Parse()
	harness.Main(benchmark{})
}

func (benchmark) Run() int {
	t := new(harness.Script)
	pattern, err := regexp.Compile(*pick)
	harness.Check(t, err)
	picked := slices.DeleteFunc(rows, func(r row) bool { return !pattern.MatchString(r.name) })
	if len(picked) == 0 || *runs < 1 {
		t.Fatalf("nothing to run: -list shows the rows, and -runs must be at least 1")
	}
	var results []result
	for _, r := range picked {
		switch {
		case *list:
			fmt.Println(r.name)
		case *table:
			results = append(results, kept(t, r)...)
		default:
			results = append(results, measure(r))
		}
	}
	printTables(os.Stdout, results)
	if *chart != "" {
		harness.Check(t, os.WriteFile(*chart, drawChart(results), 0o644))
	}
	return 0
}

func measure(r row) result {
	t := new(harness.Script)
	defer t.Close()
	ours, peer := r.prepare(t)
	run := func(who string, c contender, check bool) sample {
		scope := &harness.Script{Parent: t}
		defer scope.Close()
		s := c(scope, check)
		t.Logf("%-24s %-10s %s", r.name, who, s)
		return s
	}
	for range *warmups {
		run("warm-up", ours, false)
	}
	res := result{row: r}
	for range *runs {
		res.Ours = append(res.Ours, run("Lifeboat", ours, *checked))
		if peer != nil && !*alone {
			res.Peer = append(res.Peer, run(r.peer, peer, *checked))
		}
	}
	if *checked && !*alone {
		res.keep(t)
	}
	return res
}

// settle writes out what earlier runs left in the page cache, so that the next does not pay for it.
func settle() { syscall.Sync() }
