//go:build interop

package roundtrip_test

import (
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// killer kills runs at seeded random moments. Only a kill that finds the process alive counts.
type killer struct {
	random *rand.Rand
	whole  time.Duration // how long an undisturbed run takes
	left   int
	midway int // kills after which some of the data was written
}

// newKiller is good for half of the 50 kills: each test has two halves.
func newKiller(t *testing.T, whole time.Duration) *killer {
	k := &killer{random: rand.New(rand.NewPCG(3, 50)), whole: whole, left: 25}
	t.Cleanup(func() { t.Logf("%d of 25 kills came after data was written; a run takes %s", k.midway, k.whole) })
	return k
}

// finish runs a command, killing it and its first reruns, until a run ends. In the long form, every
// kill is followed by a whole rerun.
func (k *killer) finish(t *testing.T, args []string, begun func() bool) {
	t.Helper()
	kills := 1 + k.random.IntN(5)
	if h.Long() {
		kills = 1
	}
	for ; kills > 0 && k.left > 0; kills-- {
		run := h.Start(t, args...)
		select {
		case <-run.Done():
		case <-time.After(time.Duration(k.random.Float64() * float64(k.whole))):
			run.Kill()
		}
		if r := run.Wait(t); r.Code != -1 {
			run.Expect(t, 0)
			k.whole = (k.whole*3 + r.Wall) / 4
			return
		}
		if k.left--; begun() {
			k.midway++
		}
	}
	h.Run(t, args...)
}

// unevenJob has a topic whose offsets shift in a restore: it starts late and holds aborted records.
func unevenJob(t *testing.T) (j job, group string, want h.Log) {
	j, group = newJob(t, nil, 4), h.Name("group")
	j.source.Fill(t, j.topic, 18, 20)
	j.source.BeginTransaction(t).Produce(t, j.topic, 1, h.Numbered(-30, 30)...).Abort(t)
	j.source.Fill(t, j.topic, 18, 20)
	j.source.DeleteRecords(t, j.topic, 2, 33)
	j.source.Commit(t, group, j.topic, 1, 500)
	j.source.Commit(t, group, j.topic, 2, 50)
	h.Eventually(t, "the abort", func() error {
		if want = j.source.Read(t, j.topic); want.Count() != 4*36*20-33 {
			return errors.New("its marker is not there yet")
		}
		return nil
	})
	return j, group, want
}

func TestKilledBackups(t *testing.T) {
	t.Parallel()
	j, group, want := unevenJob(t)
	proxy := j.source.Proxy(t)
	proxy.Trickle(3000)
	proxy.SetDelay(2 * time.Millisecond)
	eachStore(t, func(t *testing.T, newStore func(h.T) *h.Store) {
		args := func() []string {
			j.store = newStore(t)
			return j.backupArgs(proxy.Addr, "--interval", "10ms")
		}
		for k := newKiller(t, h.Run(t, args()...).Wall); k.left > 0; {
			k.finish(t, args(), func() bool { return len(j.store.List(t, "data/")) > 0 })
			target, as := h.Bundled(t), h.Name("copy")
			h.Run(t, j.restoreArgs(target.Addr, as)...)
			j.resumes(t, group, want, target, as, target.Holds(t, as, want))
		}
	})
}

func TestKilledRestores(t *testing.T) {
	t.Parallel()
	j, group, want := unevenJob(t)
	j.store = h.NewFolder(t)
	j.backUp(t)
	eachTarget(t, func(t *testing.T, target *h.Cluster) {
		proxy := target.Proxy(t)
		proxy.SetDelay(2 * time.Millisecond)
		for k := newKiller(t, h.Run(t, j.restoreArgs(proxy.Addr, h.Name("copy"))...).Wall); k.left > 0; {
			as := h.Name("copy")
			k.finish(t, j.restoreArgs(proxy.Addr, as), func() bool { return written(t, target, as) })
			j.resumes(t, group, want, target, as, target.Holds(t, as, want))
		}
	})
}

func TestCommittedWorkIsNotRedone(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, *h.Process){
		"SIGKILL": func(_ *testing.T, run *h.Process) { run.Kill() },
		"SIGTERM": func(t *testing.T, run *h.Process) {
			if r := run.Stop(t); r.Code != 1 {
				t.Fatalf("an unfinished backup exits %d:\n%s", r.Code, r.Output())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, h.NewFolder(t), 1)
			j.source.Fill(t, j.topic, 30, 20)
			proxy := j.source.Proxy(t)
			proxy.Trickle(1)
			held, _ := proxy.Hold(t, 1, kmsg.Fetch)
			run := h.Start(t, j.backupArgs(proxy.Addr, "--interval", "10ms")...)
			reached(t, run, held)
			run.Await(t, "a commit", func() error {
				if len(j.store.List(t, "catalog/")) < 2 { // the first entry is the run's claim
					return errors.New("there is none")
				}
				return nil
			})
			stop(t, run)
			if made := j.snapshots(t); len(made) > 0 {
				t.Fatalf("a run that died made the snapshots %+v", made)
			}
			if n := moved(t, h.Run(t, j.backupArgs(j.source.Addr)...)); n != 29*20 {
				t.Errorf("the rerun moved %d records, want all but the first batch", n)
			}
			j.restores(t, j.source.Read(t, j.topic))
		})
	}
}
