package broker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/broker/disk"
	"lifeboat/broker/log"
	"lifeboat/internal/batch"
	"lifeboat/internal/standby"
)

// progress is how far the crash workload has been acknowledged.
type progress struct {
	created bool
	rounds  [3]int // of plain writes, transactions and appends at original offsets
}

const crashRounds = 4

func crashValue(round int) string {
	if round == 2 {
		return strings.Repeat("x", 260<<10) // is synced in its segment, not through the journal
	}
	return fmt.Sprint("v", round)
}

func keyed(key, value string) batch.Batch {
	var builder batch.Builder
	record := batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(key)}
	if value != "" {
		record.Value = []byte(value)
	}
	builder.Add(&record)
	return builder.Finish(nil, batch.None)
}

// crashWorkload has every kind of change, with checkpoints, cleaning and deletion between them.
func crashWorkload(f *fixture, note func(func(*progress))) {
	f.create("t", 4)
	f.create("compacted", 1, "cleanup.policy", "compact", "max.compaction.lag.ms", "1")
	f.create("expiring", 1, "retention.ms", "1")
	note(func(p *progress) { p.created = true })
	x := f.transactor("x", time.Minute)
	check(f.t, f.standby(standby.Claim, "o", standby.RequestPartition{Topic: "t", Partition: 3}).Err())
	for round := range crashRounds {
		f.put("expiring", 0, batchOf("soon gone"))
		f.put("compacted", 0, keyed("k", fmt.Sprint(round)))
		f.put("t", 0, sequenced(batchOf(crashValue(round)), 9, 0, int32(round), 0))
		note(func(p *progress) { p.rounds[0]++ })
		check(f.t, errors.Join(x.write("t", 1, batchOf("a")), x.write("t", 2, batchOf("b")), x.commitOffset("g", "t", int64(round)), x.end(true)))
		note(func(p *progress) { p.rounds[1]++ })
		at := int64(10 * round)
		check(f.t, f.standby(standby.Append, "", standby.RequestPartition{
			Topic: "t", Partition: 3, Epoch: 1, ExpectedEnd: at, NewEnd: at + 10, Checkpoint: fmt.Append(nil, at+10),
			Batches: [][]byte{batchAt(at+1, "c"), batchAt(at+5, "d")},
		}).Err())
		note(func(p *progress) { p.rounds[2]++ })
		if later := time.Now().Add(time.Second); round%2 == 1 {
			f.eachLog(func(l *log.Log, policy *log.Policy) {
				l.Retain(policy, time.Hour, later)
				check(f.t, l.Compact(f.t.Context(), policy, later))
			})
			check(f.t, f.store.Checkpoint())
		}
	}
}

// checkSurvivor wants all that was acknowledged, and nothing in part.
func checkSurvivor(f *fixture, acked progress) {
	t := f.t
	if f.metadata().Topics["expiring"] == nil {
		equal(t, "acknowledged topics are missing", acked.created, false)
		return
	}
	plain := f.read("t", 0)
	for round, record := range plain {
		equal(t, "a plain record", record == fmt.Sprintf("%d:%s", round, crashValue(round)), true)
	}
	if last := len(plain) - 1; last >= 0 {
		equal(t, "offset of a resent batch", f.put("t", 0, sequenced(batchOf("again"), 9, 0, int32(last), 0)), int64(last))
		_, latest, _ := strings.Cut(slices.Max(f.read("compacted", 0)), ":")
		equal(t, "the compacted key is current", latest >= fmt.Sprint(last), true)
	}
	f.transactor("x", time.Minute) // aborts what was open
	transactions := len(f.read("t", 1))
	equal(t, "records of the transactions' other partition", len(f.read("t", 2)), transactions)
	equal(t, "the transactions' offset", must(f.committed("g", "t")), int64(transactions-1))
	state := f.standby(standby.Describe, "", standby.RequestPartition{Topic: "t", Partition: 3})
	equal(t, "records at original offsets", int64(len(f.read("t", 3))), state.End/5)
	equal(t, "their checkpoint", strings.TrimLeft(fmt.Sprint(state.End), "0"), string(state.Checkpoint))
	for i, held := range []int{len(plain), transactions, int(state.End / 10)} {
		if held < acked.rounds[i] {
			t.Fatalf("%d rounds of kind %d were acknowledged, and %d are there", acked.rounds[i], i, held)
		}
	}
	f.put("t", 0, batchOf("life goes on"))
}

func TestACrashAtEveryWriteAndSync(t *testing.T) {
	for _, fsync := range []bool{true, false} {
		t.Run(fmt.Sprint("fsync=", fsync), func(t *testing.T) {
			t.Parallel()
			type crash struct {
				at    string
				disk  *disk.Memory
				acked progress
			}
			var mu sync.Mutex
			var acked progress
			var crashes []crash
			fs, random := disk.NewMemory(), rand.New(rand.NewPCG(1, 2))
			fs.SetHook(func(op disk.Op, name string) error {
				mu.Lock()
				defer mu.Unlock()
				at := fmt.Sprintf("before %s %s", op, name)
				if fsync {
					crashes = append(crashes, crash{at, fs.AfterPowerLoss(nil), acked}, crash{at + ", torn", fs.AfterPowerLoss(random), acked})
				} else { // a power loss may then take anything, but only from the end
					crashes = append(crashes, crash{at + ", killed", fs.AfterKill(), acked}, crash{at + ", torn", fs.AfterPowerLoss(random), progress{}})
				}
				return nil
			})
			config := testConfig(&logBuffer{})
			config.Fsync = &fsync
			f := connect(t, must(start(config, fs, nil)), nil)
			crashWorkload(f, func(step func(*progress)) {
				mu.Lock()
				defer mu.Unlock()
				step(&acked)
			})
			f.stop()
			for i, c := range crashes {
				b, err := start(config, c.disk, nil)
				if err != nil {
					t.Fatalf("crash %d, %s: %v", i, c.at, err)
				}
				survivor := connect(t, b, nil)
				func() {
					defer func() {
						if survivor.stop(); t.Failed() {
							t.Logf("at crash %d, %s", i, c.at)
						}
					}()
					checkSurvivor(survivor, c.acked)
				}()
				crashes[i].disk = nil
			}
			t.Logf("%d crashes", len(crashes))
		})
	}
}

func TestDamageInTheJournalIsNotTakenForATornTail(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	f.create("t", 1)
	f.put("t", 0, batchOf("first"))
	f.put("t", 0, batchOf("second"))
	fs := f.memory.AfterPowerLoss(nil)
	for _, name := range []string{"journal.0", "journal.1"} {
		data := strings.Replace(string(must(disk.ReadFile(fs, name))), "first", "fir5t", 1)
		check(t, disk.WriteFile(fs, name, []byte(data), true))
	}
	if _, err := start(f.config, fs, nil); !errors.Is(err, log.ErrDamaged) || !strings.Contains(err.Error(), "journal") {
		t.Fatal(err)
	}
}

func TestALossWithoutFsyncBeginsANewLeaderEpoch(t *testing.T) {
	config := testConfig(&logBuffer{})
	config.Fsync = new(false)
	fs := disk.NewMemory()
	f := attach(t, must(start(config, fs, nil)), nil)
	f.create("t", 1)
	f.put("t", 0, batchOf("kept"))
	check(t, f.store.Checkpoint())
	f.put("t", 0, batchOf("lost"))
	equal(t, "epoch after a kill", inMemory(t, fs.AfterKill()).offsetAt("t", 0, -1).LeaderEpoch, 0)
	f = inMemory(t, fs.AfterPowerLoss(nil))
	f.put("t", 0, batchOf("new"))
	epoch, end := f.view.Load().byName["t"].replicas[0].Log.EpochEnd(0)
	equal(t, "the old epoch, its end, and the new epoch", fmt.Sprint(epoch, end, f.offsetAt("t", 0, -1).LeaderEpoch), "0 1 1")
}
