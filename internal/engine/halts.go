package engine

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"lifeboat/connectors"
)

// errRefused ends an attempt whose sink has refused a record. The next attempt
// delivers what came before that record and stops its partition there.
var errRefused = errors.New("the sink refused a record")

// halts knows the bad records of a pipeline that has no dead-letter sink.
type halts struct {
	some atomic.Bool

	mu      sync.Mutex
	refused map[connectors.Partition]*connectors.RecordError // by the sink, in an earlier attempt
	stopped map[connectors.Partition]bool
}

// refuse notes a record, and reports whether that is news.
func (h *halts) refuse(bad *connectors.RecordError) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.refused[bad.Partition]; known != nil && known.Offset == bad.Offset {
		return false
	}
	if h.refused == nil {
		h.refused = map[connectors.Partition]*connectors.RecordError{}
	}
	h.refused[bad.Partition] = bad
	h.some.Store(true)
	return true
}

func (h *halts) stop(p connectors.Partition) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopped == nil {
		h.stopped = map[connectors.Partition]bool{}
	}
	h.stopped[p] = true
	h.some.Store(true)
}

// restart lets stopped partitions run up to their bad records again, since a
// failed attempt may have lost the records before them.
func (h *halts) restart() {
	h.mu.Lock()
	defer h.mu.Unlock()
	clear(h.stopped)
	h.some.Store(len(h.refused) > 0)
}

func (h *halts) of(p connectors.Partition) (refused *connectors.RecordError, stopped bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.refused[p], h.stopped[p]
}

func (h *halts) without(starts connectors.Positions) connectors.Positions {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.stopped) > 0 {
		starts = maps.Clone(starts)
		maps.DeleteFunc(starts, func(p connectors.Partition, _ connectors.Position) bool { return h.stopped[p] })
	}
	return starts
}

// checkSink is check for a call that may refuse a record.
func (a *attempt) checkSink(err error) error {
	if bad, ok := errors.AsType[*connectors.RecordError](err); ok && a.copier == nil && a.letters == nil && a.halts.refuse(bad) {
		err = fmt.Errorf("%w: %w", errRefused, err)
	}
	return a.check(err)
}

// halt stops a partition at a bad record. A source that does not announce has to do that itself.
func (a *attempt) halt(bad *connectors.RecordError) error {
	if !a.announced.Load() {
		return bad
	}
	a.halts.stop(bad.Partition)
	a.Env.Report.Stopped(bad)
	return nil
}
