//go:build bench

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"lifeboat/integration/harness"
)

func init() {
	register(
		row{name: "bucket/parquet", peer: "DuckDB", target: 0.5, prepare: toParquet},
		row{name: "bucket/jsonl-gzip", prepare: toLines("gzip")},
		row{name: "bucket/jsonl-zstd", prepare: toLines("zstd")},
		row{name: "bucket/read-gzip", prepare: fromObjects},
	)
	for _, name := range []string{"tiny", "transactions", "compacted", "needle"} {
		register(row{name: "bucket/parquet-" + name, prepare: oddToParquet(name)})
	}
}

func oddNamed(name string) *workload {
	return oddWorkloads[slices.IndexFunc(oddWorkloads, func(w *workload) bool { return w.name == name })]
}

// valuesOf makes a file of a workload's values, as kcat prints them.
func valuesOf(t harness.T, w *workload) string {
	file, err := os.Create(filepath.Join(harness.TempDir(t), "orders.jsonl"))
	harness.Check(t, err)
	cmd := w.source(t).Kcat(t, "-C", "-e", "-q", "-t", w.name)
	cmd.Stdout = file
	harness.Spawn(t, cmd).Expect(t, 0)
	harness.Check(t, file.Close())
	return file.Name()
}

var wantLines = harness.Shared(func(t harness.T) string {
	return harness.DuckDB(t, fmt.Sprintf(linesDigest, valuesOf(t, oddNamed("reseeded"))))
})

// DuckDB sums the hashes of whole lines, or of each order's fields.
const (
	linesDigest  = "SELECT count(*), sum(hash(line)) FROM read_csv('%s', columns = {line: 'text'}, delim = '\x01', quote = '', header = false, auto_detect = false)"
	fieldsDigest = `SELECT count(*), sum(hash(order_id::text, customer, placed_at::timestamp, status, payment, address.street, address.city, address.postcode,
		address.country, [hash(i.sku, i.name, i.quantity::bigint, i.price::double) FOR i IN items])) FROM '%s'`
)

func sameDigest(t harness.T, digest, files, want string) {
	if got := harness.DuckDB(t, fmt.Sprintf(digest, files)); got != want {
		t.Fatalf("%s has the digest %s, want %s", files, got, want)
	}
}

func (w *workload) intoBucket(t harness.T, to *harness.Store, settings string) *exec.Cmd {
	return runOnce(t, w.source(t).Addr, "type: kafka, cluster: source, topics: ["+w.name+"]", fmt.Sprintf("type: bucket, url: %q, %s", to.URL, settings))
}

func (w *workload) toFolder(settings, digest, want string) contender {
	return func(t harness.T, check bool) sample {
		folder := harness.NewFolder(t)
		s := timed(t, w.intoBucket(t, folder, settings), w.source(t))
		if s.Stored = folder.Size(t, ""); check {
			sameDigest(t, digest, folder.URL+"/"+w.name+"/*/part-*", want)
		}
		return withRate(s, w.records)
	}
}

func toLines(compression string) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		return oddNamed("reseeded").toFolder("compression: "+compression, linesDigest, wantLines(t)), nil
	}
}

// oddToParquet checks that each record has one row.
func oddToParquet(name string) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		const count = "SELECT count(*), count(DISTINCT _offset * 10000 + _partition) FROM read_parquet('%s', union_by_name = true)"
		w := oddNamed(name)
		return w.toFolder("format: parquet", count, harness.DuckDB(t, fmt.Sprintf("SELECT %d, %[1]d", w.records))), nil
	}
}

// toParquet counts only the peer's statement, not the start of Python.
func toParquet(t harness.T) (ours, peer contender) {
	lines := valuesOf(t, lz4)
	want := harness.DuckDB(t, fmt.Sprintf(fieldsDigest, lines))
	digest := strings.Replace(fieldsDigest, "'%s'", "read_parquet('%s', union_by_name = true)", 1)
	return lz4.toFolder("format: parquet", digest, want), func(t harness.T, check bool) sample {
		folder := harness.NewFolder(t)
		cmd := harness.DuckDBCommand(t, fmt.Sprintf("COPY (FROM '%s') TO '%s/orders.parquet'", lines, folder.URL))
		settle()
		r := harness.Spawn(t, cmd).Expect(t, 0)
		seconds, err := strconv.ParseFloat(strings.TrimSpace(r.Stderr), 64)
		if harness.Check(t, err); check {
			sameDigest(t, digest, folder.URL+"/orders.parquet", want)
		}
		return withRate(sample{Figure: seconds, CPU: r.CPU, PeakRSS: r.PeakRSS, Stored: folder.Size(t, "")}, lz4.records)
	}
}

func fromObjects(t harness.T) (ours, peer contender) {
	w, bucket := oddNamed("reseeded"), harness.MinIO(t).NewBucket(t)
	harness.Spawn(t, w.intoBucket(t, bucket, "compression: gzip")).Expect(t, 0)
	return func(t harness.T, check bool) sample {
		file := filepath.Join(harness.TempDir(t), "orders")
		source := fmt.Sprintf("type: bucket, url: %q, topic: orders", bucket.URL)
		s := timed(t, runOnce(t, w.source(t).Addr, source, fmt.Sprintf("type: file, path: %q", file)), harness.MinIO(t))
		if check {
			sameDigest(t, linesDigest, file, wantLines(t))
		}
		return withRate(s, w.records)
	}, nil
}
