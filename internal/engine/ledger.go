package engine

import (
	"sync"

	"lifeboat/connectors"
)

// Counts is how far a run has come.
type Counts struct {
	// Records and Bytes are what the sink was given in this run.
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
	// DeadLetters is how many records went to the dead-letter sink.
	DeadLetters int64 `json:"dead_letters,omitempty"`
	// Topics and Partitions are those being read.
	Topics     int `json:"topics"`
	Partitions int `json:"partitions"`
	// Done and Total are offsets from where this run began. Total is 0 while unknown.
	Done  int64 `json:"-"`
	Total int64 `json:"-"`
}

// A ledger keeps each partition's written and durable positions, across attempts.
type ledger struct {
	mu       sync.Mutex
	accounts map[connectors.Partition]*account
	dirty    []*account // written since the last flush
	saved    volume
	pending  volume
	advanced bool // something became durable in this attempt
}

type volume struct{ records, bytes int64 }

type account struct {
	partition        connectors.Partition
	written, durable connectors.Position
	first, end       int64 // the offsets that this run is to cover
	active, dirty    bool
}

func (l *ledger) account(p connectors.Partition) *account {
	a := l.accounts[p]
	if a == nil {
		if l.accounts == nil {
			l.accounts = map[connectors.Partition]*account{}
		}
		a = &account{partition: p}
		l.accounts[p] = a
	}
	return a
}

// resume takes the positions that a sink has stored as the whole truth.
func (l *ledger) resume(stored connectors.Positions) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p := range stored {
		l.account(p)
	}
	for p, a := range l.accounts {
		l.settle(a, stored[p])
	}
}

func (l *ledger) settle(a *account, at connectors.Position) {
	if a.active && (at.Offset > a.durable.Offset || at.Cursor != a.durable.Cursor) {
		l.advanced = true
	}
	a.written, a.durable = at, at
}

// plan notes what an announcement has set out to read.
func (l *ledger) plan(inv *connectors.Inventory, starts connectors.Positions, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, topic := range inv.Topics {
		for i, span := range topic.Partitions {
			p := connectors.Partition{Topic: topic.Name, Index: int32(i)}
			start, wanted := starts[p]
			if !wanted || span.Unavailable {
				continue
			}
			a := l.account(p)
			if fresh {
				l.settle(a, start)
			}
			if !a.active {
				a.active, a.first = true, min(max(start.Offset, span.Start), span.End)
			}
			a.end = span.End
		}
	}
}

func (l *ledger) wrote(p connectors.Partition, next connectors.Position, v volume) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(p)
	a.written, a.active = next, true
	if !a.dirty {
		a.dirty, l.dirty = true, append(l.dirty, a)
	}
	l.pending.records += v.records
	l.pending.bytes += v.bytes
}

func (l *ledger) written(p connectors.Partition) connectors.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[p]; a != nil {
		return a.written
	}
	return connectors.Position{}
}

func (l *ledger) unflushed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.dirty) > 0
}

// flushed makes everything written durable, and returns the positions that moved.
func (l *ledger) flushed() connectors.Positions {
	l.mu.Lock()
	defer l.mu.Unlock()
	moved := make(connectors.Positions, len(l.dirty))
	for _, a := range l.dirty {
		l.settle(a, a.written)
		if a.dirty, moved[a.partition] = false, a.written; a.written == (connectors.Position{}) {
			delete(l.accounts, a.partition) // the source says that it is gone for good
		}
	}
	l.saved = volume{l.saved.records + l.pending.records, l.saved.bytes + l.pending.bytes}
	l.dirty, l.pending = l.dirty[:0], volume{}
	return moved
}

// rewind forgets what an attempt left unflushed, and reports whether it made progress.
func (l *ledger) rewind() (advanced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.dirty {
		a.written, a.dirty = a.durable, false
	}
	advanced = l.advanced
	l.dirty, l.pending, l.advanced = l.dirty[:0], volume{}, false
	return advanced
}

func (l *ledger) durable() connectors.Positions {
	l.mu.Lock()
	defer l.mu.Unlock()
	positions := make(connectors.Positions, len(l.accounts))
	for p, a := range l.accounts {
		if a.durable.Started {
			positions[p] = a.durable
		}
	}
	return positions
}

// read returns the partitions that the run has set out to read.
func (l *ledger) read() (partitions []connectors.Partition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p, a := range l.accounts {
		if a.active {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

func (l *ledger) counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := Counts{Records: l.saved.records + l.pending.records, Bytes: l.saved.bytes + l.pending.bytes}
	topics := map[string]bool{}
	for p, a := range l.accounts {
		if a.active {
			topics[p.Topic] = true
			c.Partitions++
			c.Total += max(a.end-a.first, 0)
			c.Done += max(min(a.written.Offset, a.end)-a.first, 0)
		}
	}
	c.Topics = len(topics)
	return c
}
