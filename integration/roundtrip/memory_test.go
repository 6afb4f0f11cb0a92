//go:build interop && linux

package roundtrip_test

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

// The short form scales the records and the budget down together.
func TestMemoryStaysWithinTheBudget(t *testing.T) {
	t.Parallel()
	const partitions, perBatch, overhead = 4, 10_000, 64 << 20
	count, budget := 8_000_000, 32<<20
	if h.Long() {
		count, budget = 60_000_000, 256<<20
	}
	j := newJob(t, h.MinIO(t).NewBucket(t), partitions)
	t.Cleanup(func() { j.source.DeleteTopics(t, j.topic) })
	random := rand.NewChaCha8([32]byte{})
	tiny := make([]h.Record, perBatch)
	for i := range tiny {
		tiny[i] = h.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 12)}
		_, _ = random.Read(tiny[i].Value) // never fails
	}
	batches := slices.Repeat([][]byte{h.Seal(h.NewBatch(h.None, tiny...))}, count/partitions/perBatch)
	for p := range int32(partitions) {
		j.source.ProduceBatches(t, j.topic, p, batches...)
	}
	within := func(t *testing.T, args []string) {
		r := h.Run(t, append(args, "--memory", strconv.Itoa(budget>>20)+"MiB")...)
		t.Logf("%s peaked at %d MiB", args[0], r.PeakRSS>>20)
		if n := moved(t, r); n != count || r.PeakRSS > int64(budget+overhead) {
			t.Errorf("%s moved %d of %d records in %d MiB, with a budget of %d", args[0], n, count, r.PeakRSS>>20, budget>>20)
		}
	}

	slow := j
	slow.store = &h.Store{URL: h.S3URL(frontOfMinIO(t, func(_ http.ResponseWriter, r *http.Request) bool {
		time.Sleep(time.Duration(r.ContentLength) * time.Second / 20e6) // 20 MB/s a request
		return false
	}), j.store.Name)}
	within(t, slow.backupArgs(j.source.Addr))
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		as := h.Name("copy")
		within(t, j.restoreArgs(target.Addr, as))
		if n := target.Total(t, as); n != int64(count) {
			t.Errorf("the copy has %d records, want %d", n, count)
		}
		target.DeleteTopics(t, as)
	})
}
