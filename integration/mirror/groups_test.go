//go:build interop

package mirror_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"lifeboat/integration/cases"
	"lifeboat/integration/harness"
)

// passed is how many of a partition's records lie before an offset.
func passed(records []harness.Record, offset int64) int {
	return sort.Search(len(records), func(i int) bool { return records[i].Offset >= offset })
}

func TestAThousandGroupsResumeAtTheSameRecord(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		logs, ends := map[string]harness.Log{}, map[string][]int64{}
		for _, c := range cases.Records(t) {
			if c.Name == "codecs" || c.Name == "compacted" || c.Name == "transactions" {
				logs[c.Topic], ends[c.Topic] = c.Want, p.source.Ends(t, c.Topic)
			}
		}
		random, prefix, commits := rand.New(rand.NewPCG(1, 2)), harness.Name("thousand"), map[string]kadm.Offsets{}
		var committing errgroup.Group
		committing.SetLimit(16)
		var groups []string
		for i := range 1000 {
			group, offsets := fmt.Sprint(prefix, i), kadm.Offsets{}
			for topic := range logs {
				for partition, end := range ends[topic] {
					offsets.Add(kadm.Offset{Topic: topic, Partition: int32(partition), At: random.Int64N(end + 1), LeaderEpoch: -1, Metadata: group})
				}
			}
			groups, commits[group] = append(groups, group), offsets
			committing.Go(func() error { return p.source.Admin.CommitAllOffsets(t.Context(), group, offsets) })
		}
		harness.Check(t, committing.Wait())
		t.Cleanup(func() { _, _ = p.source.Admin.DeleteGroups(harness.Context(t), groups...) })

		p.topic = "case-co"
		p.once(0, "--topics", "case-transactions", "--prefix", prefix, "--groups", prefix+"*")
		copies := map[string]harness.Log{}
		for topic, log := range logs {
			copies[topic] = p.target.Holds(t, prefix+topic, log)
		}
		fetched := p.target.Admin.FetchManyOffsets(t.Context(), groups...)
		for group, offsets := range commits {
			offsets.Each(func(want kadm.Offset) {
				got, ok := fetched[group].Fetched.Lookup(prefix+want.Topic, want.Partition)
				if !ok || got.Metadata != group || passed(copies[want.Topic][want.Partition], got.At) != passed(logs[want.Topic][want.Partition], want.At) {
					t.Fatalf("group %s is at %+v at the source and at %+v at the target", group, want, got)
				}
			})
		}
	})
}

func TestGroupsFarBehindAheadAndExpired(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.source.CreateTopic(t, p.topic, 2)
		const batches, each = 50, 20_001
		tiny := make([]harness.Record, each)
		for i := range tiny {
			tiny[i].Timestamp = harness.Numbered(0, 1)[0].Timestamp
		}
		p.source.BeginTransaction(t).Produce(t, p.topic, 0, harness.Numbered(0, 5)...).Abort(t)
		batch := harness.Seal(harness.NewBatch(harness.Zstd, tiny...))
		for range batches {
			p.source.ProduceBatches(t, p.topic, 0, batch)
		}
		p.source.Produce(t, p.topic, 1, harness.None, harness.Numbered(0, 150)...)
		p.source.DeleteRecords(t, p.topic, 1, 150)
		group := harness.Name("g")
		p.source.Commit(t, group+"behind", p.topic, 0, 20)
		p.source.Commit(t, group+"zero", p.topic, 0, 0)
		p.source.Commit(t, group+"ahead", p.topic, 0, 5_000_000)
		p.source.Commit(t, group+"expired", p.topic, 1, 100)
		p.once(0)

		behind, ends := int64(20), p.target.Ends(t, p.topic)
		if !p.target.Bundled {
			behind -= 6 // the aborted records and their marker
		}
		got := p.target.Commits(t, group+"behind", p.topic)[0]
		if got != behind && got != behind+1 { // the source's marker comes a moment after its abort
			t.Fatalf("the group that is a million records behind is at %d, want %d", got, behind)
		}
		equal(t, "the group at 0", p.target.Commits(t, group+"zero", p.topic)[0], 0)
		equal(t, "the group ahead", p.target.Commits(t, group+"ahead", p.topic)[0], ends[0])
		equal(t, "the group on expired records", fmt.Sprint(p.target.Commits(t, group+"expired", p.topic)), fmt.Sprint(map[int32]int64{1: ends[1]}))
		translated := harness.Run(t, "offsets", "translate", "--to", p.to, p.topic, "0", "20").Stdout
		equal(t, "offsets translate", strings.TrimSpace(translated), strconv.FormatInt(got, 10))
	})
}

// fillWithHoles writes one-record transactions. Each marker ends a run of the offset map, and over 64 runs seal a chunk.
func (p *pair) fillWithHoles(records int) {
	producer := p.source.NewClient(p.t, kgo.TransactionalID(harness.Name("holes")), kgo.ProducerLinger(0))
	for i := range records {
		ctx, record := harness.Context(p.t), &kgo.Record{Topic: p.topic, Value: fmt.Append(nil, i)}
		harness.Check(p.t, errors.Join(producer.BeginTransaction(), producer.ProduceSync(ctx, record).FirstErr(), producer.EndTransaction(ctx, kgo.TryCommit)))
	}
	harness.Eventually(p.t, "the last marker", func() error { return grown(p.source, p.t, p.topic, int64(2*records-1)) })
}

func TestFailbackTranslatesThroughSealedChunks(t *testing.T) {
	t.Parallel()
	p, group := newPair(t, harness.Bundled(t), harness.Target(t)), harness.Name("g")
	p.source.CreateTopic(t, p.topic, 1)
	p.fillWithHoles(70)
	p.once(0)
	p.failover(0)
	p.target.Fill(t, p.topic, 1, 5)
	p.target.Commit(t, group, p.topic, 0, 11)
	p.reversed().once(0, "--failback")
	equal(t, "the group's offset", p.source.Commits(t, group, p.topic)[0], 22)
}

func TestTheOffsetMapIsTrimmedWithTheLog(t *testing.T) {
	t.Parallel()
	p := newPair(t, harness.Source(t), harness.Target(t))
	p.source.CreateTopic(t, p.topic, 1)
	p.fillWithHoles(70)
	translate := func(offset string) string {
		return strings.TrimSpace(harness.Run(t, "offsets", "translate", "--to", p.to, p.topic, "0", offset).Stdout)
	}
	chunkIsKept := func() (kept bool) {
		for _, r := range p.target.ReadUncommitted(t, "_lifeboat_state")[0] {
			if string(r.Key) == "v1/map/"+p.topic+"/0/0" {
				kept = r.Value != nil
			}
		}
		return kept
	}
	p.once(0)
	equal(t, "offset 21", translate("21"), "11")
	equal(t, "the first chunk is kept", chunkIsKept(), true)
	p.source.DeleteRecords(t, p.topic, 0, 138)
	p.once(0)
	equal(t, "the first chunk is kept", chunkIsKept(), false)
	equal(t, "a deleted offset", translate("21"), "69")
	equal(t, "offset 138", translate("138"), "69")
}

func TestGroupsInUseAtTheTargetAreLeftAlone(t *testing.T) {
	intoEachTarget(t, func(t *testing.T, p *pair) {
		p.fill(2)
		moved, active, idle := harness.Name("moved"), harness.Name("active"), harness.Name("idle")
		commitAll := func(offset int64) {
			for _, group := range []string{moved, active, idle} {
				p.source.Commit(t, group, p.topic, 0, offset)
				p.source.Commit(t, group, p.topic, 1, offset)
			}
		}
		commitAll(10)
		p.once(0)
		p.target.Commit(t, moved, p.topic, 0, 70)
		member := p.target.NewClient(t, kgo.ConsumerGroup(active), kgo.ConsumeTopics(p.topic), kgo.DisableAutoCommit())
		harness.Check(t, member.PollFetches(harness.Context(t)).Err())

		commitAll(30)
		harness.Mentions(t, p.once(0), moved, active)
		equal(t, "the group that moved on", fmt.Sprint(p.target.Commits(t, moved, p.topic)), "map[0:70 1:10]")
		equal(t, "the active group", fmt.Sprint(p.target.Commits(t, active, p.topic)), "map[0:10 1:10]")
		harness.Check(t, p.sameGroup(idle))
	})
}
