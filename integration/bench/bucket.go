//go:build bench

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
}

// lz4Lines is a file of the lz4 workload's values, as kcat prints them.
var lz4Lines = harness.Shared(func(t harness.T) string {
	file, err := os.Create(filepath.Join(harness.TempDir(t), "orders.jsonl"))
	harness.Check(t, err)
	cmd := lz4.source(t).Kcat(t, "-C", "-e", "-q", "-t", lz4.name)
	cmd.Stdout = file
	harness.Spawn(t, cmd).Expect(t, 0)
	harness.Check(t, file.Close())
	return file.Name()
})

// DuckDB sums the hashes of whole lines, or of each order's fields.
const (
	linesDigest  = "SELECT count(*), sum(hash(line)) FROM read_csv('%s', columns = {line: 'text'}, delim = '\x01', quote = '', header = false, auto_detect = false)"
	fieldsDigest = `SELECT count(*), sum(hash(order_id::text, customer, placed_at::timestamp, status, payment, address.street, address.city, address.postcode,
		address.country, [hash(i.sku, i.name, i.quantity::bigint, i.price::double) FOR i IN items])) FROM '%s'`
)

var (
	wantLines  = harness.Shared(func(t harness.T) string { return harness.DuckDB(t, fmt.Sprintf(linesDigest, lz4Lines(t))) })
	wantFields = harness.Shared(func(t harness.T) string { return harness.DuckDB(t, fmt.Sprintf(fieldsDigest, lz4Lines(t))) })
)

func sameDigest(t harness.T, digest, files, want string) {
	if got := harness.DuckDB(t, fmt.Sprintf(digest, files)); got != want {
		t.Fatalf("%s has the digest %s, want %s", files, got, want)
	}
}

func exportLZ4(t harness.T, to *harness.Store, settings string) *exec.Cmd {
	return runOnce(t, lz4.source(t).Addr, "type: kafka, cluster: source, topics: [lz4]", fmt.Sprintf("type: bucket, url: %q, %s", to.URL, settings))
}

func toFolder(settings, digest string, want func(harness.T) string) contender {
	return func(t harness.T, check bool) sample {
		folder := harness.NewFolder(t)
		s := timed(t, exportLZ4(t, folder, settings), lz4.source(t))
		if s.Stored = folder.Size(t, ""); check {
			sameDigest(t, digest, folder.URL+"/lz4/*/part-*", want(t))
		}
		return withRate(s, lz4.records)
	}
}

func toLines(compression string) func(harness.T) (ours, peer contender) {
	return func(harness.T) (ours, peer contender) {
		return toFolder("compression: "+compression, linesDigest, wantLines), nil
	}
}

// toParquet counts only the peer's statement, not the start of Python.
func toParquet(harness.T) (ours, peer contender) {
	digest := strings.Replace(fieldsDigest, "'%s'", "read_parquet('%s', union_by_name = true)", 1)
	return toFolder("format: parquet", digest, wantFields), func(t harness.T, check bool) sample {
		folder := harness.NewFolder(t)
		cmd := harness.DuckDBCommand(t, fmt.Sprintf("COPY (FROM '%s') TO '%s/orders.parquet'", lz4Lines(t), folder.URL))
		settle()
		r := harness.Spawn(t, cmd).Expect(t, 0)
		seconds, err := strconv.ParseFloat(strings.TrimSpace(r.Stderr), 64)
		if harness.Check(t, err); check {
			sameDigest(t, digest, folder.URL+"/orders.parquet", wantFields(t))
		}
		return withRate(sample{Figure: seconds, CPU: r.CPU, PeakRSS: r.PeakRSS, Stored: folder.Size(t, "")}, lz4.records)
	}
}

func fromObjects(t harness.T) (ours, peer contender) {
	bucket := harness.MinIO(t).NewBucket(t)
	harness.Spawn(t, exportLZ4(t, bucket, "compression: gzip")).Expect(t, 0)
	return func(t harness.T, check bool) sample {
		file := filepath.Join(harness.TempDir(t), "orders")
		source := fmt.Sprintf("type: bucket, url: %q, topic: orders", bucket.URL)
		s := timed(t, runOnce(t, lz4.source(t).Addr, source, fmt.Sprintf("type: file, path: %q", file)), harness.MinIO(t))
		if check {
			sameDigest(t, linesDigest, file, wantLines(t))
		}
		return withRate(s, lz4.records)
	}, nil
}
