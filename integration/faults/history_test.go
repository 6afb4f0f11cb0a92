//go:build interop

package faults_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

const partitions = 3

// place is one offset.
type place struct {
	topic     string
	partition int32
	offset    int64
}

// entry is a record. Its writer numbers what it sends, and a transaction's
// records share a number.
type entry struct {
	place
	number int
}

type outcome int

const (
	unknown outcome = iota
	committed
	aborted
)

// history is what the clients were told.
type history struct {
	mu           sync.Mutex
	acknowledged []entry         // idempotent writes, and the writes of committed transactions
	consumed     []entry         // by read_committed members of a group
	transactions map[int]outcome // by number
	commits      map[place]int64 // the group's last acknowledged commit; the key's offset is 0
	progress     map[place]int   // counts acknowledged writes and transactions, by the same keys
}

func newHistory() *history {
	return &history{transactions: map[int]outcome{}, commits: map[place]int64{}, progress: map[place]int{}}
}

func (h *history) note(step func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	step()
}

// check compares the history with what a read_committed consumer finds at the
// end, in offset order, and with the group's commits then.
func (h *history) check(final []entry, commits map[place]int64) (faults []string) {
	report := func(format string, args ...any) { faults = append(faults, fmt.Sprintf(format, args...)) }
	at, last, parts := map[place]int{}, map[place]int{}, map[int]int{}
	for _, e := range final {
		partition := place{e.topic, e.partition, 0}
		if e.number == last[partition] {
			report("repeated: %+v", e)
		} else if e.number < last[partition] {
			report("reordered: %+v follows number %d", e, last[partition])
		}
		if at[e.place], last[partition] = e.number, e.number; e.topic == transactional {
			parts[e.number]++
		}
	}
	for _, e := range h.acknowledged {
		if at[e.place] != e.number {
			report("lost: %+v was acknowledged, and the log has number %d there", e, at[e.place])
		}
	}
	for _, e := range h.consumed {
		if at[e.place] != e.number {
			report("two values: %+v was read, and the log has number %d there", e, at[e.place])
		}
		if e.topic == transactional && h.transactions[e.number] == aborted {
			report("aborted record read: %+v", e)
		}
	}
	for number, outcome := range h.transactions {
		if n := parts[number]; n > 0 && outcome == aborted {
			report("aborted record read: transaction %d", number)
		} else if n > 0 && n < partitions {
			report("not atomic: transaction %d shows in %d partitions", number, n)
		}
	}
	for partition, offset := range h.commits {
		if commits[partition] < offset {
			report("lost: the commit of %d in %+v went back to %d", offset, partition, commits[partition])
		}
	}
	return faults
}

func TestTheCheckerNamesEachKindOfFault(t *testing.T) {
	in := func(topic string, partition int32, offset int64, number int) entry {
		return entry{place{topic, partition, offset}, number}
	}
	sound := []entry{in(plain, 0, 0, 1), in(plain, 0, 1, 2), in(transactional, 0, 0, 1), in(transactional, 1, 0, 1), in(transactional, 2, 0, 1)}
	with := func(extra entry) []entry { return append(sound[:len(sound):len(sound)], extra) }
	h := newHistory()
	h.acknowledged, h.consumed, h.transactions = sound[:1], sound[1:2], map[int]outcome{1: unknown, 2: aborted}
	if faults := h.check(sound, nil); len(faults) > 0 {
		t.Fatal(faults)
	}
	for want, final := range map[string][]entry{
		"lost":                sound[1:],
		"repeated":            with(in(plain, 0, 2, 2)),
		"reordered":           with(in(plain, 0, 2, 1)),
		"two values":          {sound[0], in(plain, 0, 1, 3)},
		"aborted record read": with(in(transactional, 0, 2, 2)),
		"not atomic":          sound[:4],
	} {
		if faults := h.check(final, nil); len(faults) != 1 || !strings.HasPrefix(faults[0], want) {
			t.Errorf("want %q alone, got %q", want, faults)
		}
	}
}
