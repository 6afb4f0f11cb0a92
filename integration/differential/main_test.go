//go:build interop

// Package differential_test sends the same seeded random requests, valid and not, to Apache Kafka
// and to the bundled broker, and compares error codes, offsets, watermarks and records.
//
// LIFEBOAT_SEED=n plays only that episode and prints every step.
package differential_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// A step is a request, and a way to send it to either side and put the answer into words.
type step struct {
	what string
	play func(*side) string
}

// An episode is a run of steps on topics, groups and transactional ids of its own.
type episode struct {
	*rand.Rand
	name   string
	start  int64 // the time that record timestamps are near
	serial int
}

var kinds = []struct {
	weight int
	next   func(*episode) step
}{
	{20, (*episode).produce}, {10, (*episode).produceInvalid}, {14, (*episode).produceIdempotent},
	{14, (*episode).produceTransactional}, {8, (*episode).endTransaction}, {3, (*episode).initProducer},
	{3, (*episode).commitInTransaction},
	{14, (*episode).fetch}, {10, (*episode).listOffsets}, {2, (*episode).epochEnd}, {3, (*episode).deleteRecords},
	{3, (*episode).createTopic}, {1, (*episode).deleteTopic}, {2, (*episode).createPartitions}, {2, (*episode).metadata},
	{3, (*episode).alterConfig}, {2, (*episode).describeConfigs},
	{6, (*episode).commit}, {5, (*episode).fetchCommits}, {1, (*episode).deleteCommits}, {1, (*episode).deleteGroup},
	{3, (*episode).strayMember},
}

func (e *episode) next() step {
	for {
		if kind := one(e, kinds...); e.IntN(20) < kind.weight {
			return kind.next(e)
		}
	}
}

func one[V any](e *episode, of ...V) V { return of[e.IntN(len(of))] }

// rarely returns the usual value four times in five.
func rarely[V any](e *episode, usual V, others ...V) V {
	if e.IntN(5) > 0 {
		return usual
	}
	return one(e, others...)
}

func (e *episode) version(lowest, highest int) int16 { return int16(lowest + e.IntN(highest-lowest+1)) }

// Topic a is plain, b is compacted, and c is not there at first.
func (e *episode) topic() string    { return e.name + rarely(e, "-a", "-b", "-b", "-c") }
func (e *episode) partition() int32 { return rarely(e, int32(0), 1, 1, 1, 2, -1) }

func seeds() (all []uint64, verbose bool) {
	if seed, err := strconv.ParseUint(os.Getenv("LIFEBOAT_SEED"), 10, 64); err == nil {
		return []uint64{seed}, true
	}
	n := 40
	if h.Long() {
		n = 200
	}
	for seed := range n {
		all = append(all, uint64(seed))
	}
	return all, false
}

func TestSameAnswersAsKafka(t *testing.T) {
	const stepsPerEpisode = 120
	kafka := h.StartKafka(t, h.KafkaOptions{Properties: []string{
		"controller.quorum.append.linger.ms=0", "group.coordinator.append.linger.ms=0", "log.cleaner.backoff.ms=86400000",
	}})
	bundled := h.StartBundled(t, "--fsync=false")
	all, verbose := seeds()
	for _, seed := range all {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			e := &episode{Rand: rand.New(rand.NewPCG(seed, 0)), name: fmt.Sprint("e", seed), start: time.Now().UnixMilli() - 60_000}
			theirs, ours := newSide(t, kafka, e), newSide(t, bundled, e)
			var history []string
			for range stepsPerEpisode {
				s := e.next()
				want, got := s.play(theirs), s.play(ours)
				if got != want {
					t.Errorf("%s\n    Kafka: %s\n  bundled: %s\nafter:\n%s", s.what, want, got, strings.Join(history[max(0, len(history)-8):], "\n"))
					if strings.Contains(want+got, "ok") {
						break // their states may differ from here on
					}
				}
				if history = append(history, s.what+" -> "+want); verbose {
					t.Log(history[len(history)-1])
				}
			}
			for _, c := range []*h.Cluster{kafka, bundled} {
				_, err := c.Admin.DeleteTopics(h.Context(t), slices.DeleteFunc(c.Topics(t), func(topic string) bool { return !strings.HasPrefix(topic, e.name+"-") })...)
				h.Check(t, err)
			}
		})
	}
}
