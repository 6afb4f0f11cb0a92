//go:build interop

package mirror_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"lifeboat/integration/harness"
)

// Each group has a commit on each of one topic's ten partitions. The long form is 20,000 partitions and 10,000 groups.
func TestManyPartitionsAndGroups(t *testing.T) {
	t.Parallel()
	sizes := []int{20}
	if harness.Long() {
		sizes = []int{200, 2000}
	}
	for _, size := range sizes {
		t.Run(fmt.Sprint(size, " topics"), func(t *testing.T) { mirrorMany(t, size) })
	}
}

func mirrorMany(t *testing.T, size int) {
	p := newPair(t, harness.StartBundled(t, "--fsync=false"), harness.StartBundled(t, "--fsync=false"))
	topics, groups := make([]string, size), make([]string, 5*size)
	for i := range topics {
		topics[i] = fmt.Sprint(p.topic, "-", i)
	}
	p.source.CreateTopics(t, topics, 10)
	for _, topic := range topics {
		p.source.Produce(t, topic, 0, harness.None, harness.Numbered(0, 5)...)
	}
	var committing errgroup.Group
	committing.SetLimit(16)
	for i := range groups {
		groups[i] = fmt.Sprint("group-", i)
		offsets := kadm.Offsets{}
		for partition := range int32(10) {
			offsets.AddOffset(topics[i/5], partition, 0, -1)
		}
		offsets.AddOffset(topics[i/5], 0, int64(i%5), -1)
		committing.Go(func() error { return p.source.Admin.CommitAllOffsets(t.Context(), groups[i], offsets) })
	}
	harness.Check(t, committing.Wait())

	for _, step := range []struct {
		name string
		args []string
	}{
		{"the first run", p.args("--once")},
		{"a rerun", p.args("--once")},
		{"status", []string{"status", "--to", p.to, "--json"}},
		{"failover", []string{"failover", "--to", p.to}},
	} {
		r := harness.Run(t, step.args...)
		t.Logf("%s: %.2f s, %.2f s of CPU, %d MiB", step.name, r.Wall.Seconds(), r.CPU.Seconds(), r.PeakRSS>>20)
	}
	fetched := p.target.Admin.FetchManyOffsets(t.Context(), groups...)
	for i, group := range groups {
		if got := fetched[group].Fetched[topics[i/5]]; len(got) != 10 || got[0].At != int64(i%5) {
			t.Fatalf("%s is at %+v", group, fetched[group])
		}
	}
}
