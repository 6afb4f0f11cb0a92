package workers

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"lifeboat/broker/brokertest"
	"lifeboat/internal/kafkaclient"
)

// A crew is workers of one group, and who runs what.
type crew struct {
	t    *testing.T
	addr string

	mu     sync.Mutex
	owners map[int]string
	starts int
	states map[string]State
}

func (c *crew) hire(name, fingerprint string) (w *Worker, dismiss func()) {
	client, err := kafkaclient.New(kafkaclient.Config{Brokers: []string{c.addr}})
	if err != nil {
		c.t.Fatal(err)
	}
	locked := func(do func()) {
		c.mu.Lock()
		defer c.mu.Unlock()
		do()
	}
	w = &Worker{Client: client, Group: "g", Shards: 4, Fingerprint: fingerprint, OnChange: func(s State) { locked(func() { c.states[name] = s }) }}
	w.Report = func() (r Report) {
		locked(func() {
			for shard, owner := range c.owners {
				if owner == name {
					r.Add(&Report{Shards: []int{shard}, RecoveryPoint: time.Unix(int64(100+shard), 0), Partitions: 3})
				}
			}
		})
		return r
	}
	w.Work = func(ctx context.Context, shard int) {
		if !w.Confirm(ctx) {
			return
		}
		locked(func() {
			if other := c.owners[shard]; other != "" {
				c.t.Errorf("%s began shard %d while %s ran it", name, shard, other)
			}
			c.owners[shard] = name
			c.starts++
		})
		<-ctx.Done()
		locked(func() { delete(c.owners, shard) })
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { w.Run(ctx) })
	dismiss = sync.OnceFunc(func() {
		stop()
		running.Wait()
		client.Close()
	})
	c.t.Cleanup(dismiss)
	return w, dismiss
}

func (c *crew) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		c.mu.Lock()
		ok, state := done(), fmt.Sprint(c.owners, c.states)
		c.mu.Unlock()
		if ok {
			return
		} else if time.Now().After(deadline) {
			c.t.Fatalf("waiting for %s: %s", what, state)
		}
	}
}

func (c *crew) holds(name string) (n int) {
	for _, owner := range c.owners {
		if owner == name {
			n++
		}
	}
	return n
}

func TestWorkersShareAndHandOver(t *testing.T) {
	c := &crew{t: t, addr: brokertest.Start(t).Addr(), owners: map[int]string{}, states: map[string]State{}}
	_, dismissA := c.hire("a", "same")
	c.await("a to run everything", func() bool { return c.holds("a") == 4 })
	b, _ := c.hire("b", "same")
	c.hire("stranger", "other")
	c.await("only two shards to move", func() bool { return c.holds("a") == 2 && c.holds("b") == 2 && c.starts == 6 })
	c.await("other settings to be refused", func() bool { return strings.Contains(fmt.Sprint(c.states["stranger"].Err), "other settings") })

	b.Ask()
	c.await("both to hear of every shard, with none restarted", func() bool {
		a, b := c.states["a"].Whole, c.states["b"].Whole
		return a.RecoveryPoint.Unix() == 100 && b.RecoveryPoint.Unix() == 100 && b.Partitions == 12 && c.starts == 6
	})

	asked := time.Unix(1000, 0)
	b.Request(asked)
	c.await("the request to reach a", func() bool { return c.states["a"].Requested.Equal(asked) })
	dismissA()
	c.await("b to take over", func() bool { return c.holds("b") == 4 && c.starts == 8 })
}
