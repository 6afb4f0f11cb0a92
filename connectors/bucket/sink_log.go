package bucket

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
	"lifeboat/internal/store"
)

const (
	logVersion = 1
	// Entries' names count down from here, so that the newest lists first.
	lastNumber = 999_999_999_999
)

// A commitLog is a numbered series of entries, of which only the newest counts.
// All of a pipeline's shards write the same one.
//
// A writer creates the number after the newest, so of two only one succeeds.
// Older entries are deleted, which lets a writer that slept create a number
// again. Such an entry is never the newest, and no other is ever believed.
type commitLog struct {
	store   store.Store
	report  *connectors.Report
	prefix  string
	shard   connectors.Shard
	writer  string
	claimed bool
	changes uint64 // that this writer has tried
	number  uint64 // of an entry that holds its last change
}

func newCommitLog(env *connectors.Env) *commitLog {
	return &commitLog{
		report: env.Report, prefix: "_lifeboat/pipeline=" + url.QueryEscape(env.Pipeline) + "/",
		shard: connectors.Shard{Index: env.Shard.Index, Count: max(env.Shard.Count, 1)}, writer: strings.ToLower(rand.Text()),
	}
}

func (l *commitLog) key(number uint64) string {
	return fmt.Sprintf("%scommits/%012d", l.prefix, lastNumber-number)
}

// stagingKey sorts by the earliest commit that an object can be meant for.
func (l *commitLog) stagingKey(number uint64, name string) string {
	return fmt.Sprintf("%sstaged/%012d-%s", l.prefix, number, name)
}

// newestNumber returns 0 if there are no entries.
func (l *commitLog) newestNumber(ctx context.Context) (uint64, error) {
	listed, err := l.store.List(ctx, l.prefix+"commits/", 1)
	if err != nil || len(listed) == 0 {
		return 0, err
	}
	n, err := strconv.ParseUint(strings.TrimPrefix(listed[0].Key, l.prefix+"commits/"), 10, 64)
	if err != nil || n > lastNumber {
		return 0, fmt.Errorf("%s is not a commit; remove it", listed[0].Key)
	}
	return lastNumber - n, nil
}

// newest returns an entry that was the newest both before and after it was read.
func (l *commitLog) newest(ctx context.Context) (e entry, number uint64, err error) {
	var data []byte
	for read := uint64(0); ; read = number {
		if number, err = l.newestNumber(ctx); err != nil || number == 0 {
			return entry{Seats: map[int]seat{}, Positions: connectors.Positions{}}, 0, err
		} else if number == read {
			break
		}
		if data, err = l.store.Get(ctx, l.key(number)); err != nil && !errors.Is(err, store.ErrNotFound) {
			return e, 0, err
		}
	}
	switch err := json.Unmarshal(data, &e); {
	case e.Version > logVersion:
		return e, 0, fmt.Errorf("%s was written by a newer Lifeboat (version %d); upgrade this one", l.key(number), e.Version)
	case err != nil || e.Version == 0 || e.Positions == nil || e.Seats == nil:
		return e, 0, fmt.Errorf("%s is damaged, so there is no telling what has been written; restore it, or give the pipeline another name and an empty target", l.key(number))
	}
	return e, number, nil
}

// update changes the newest entry and seats this writer in it, again and again
// until no other writer comes between. It returns an entry that holds the change.
func (l *commitLog) update(ctx context.Context, objects []stagedObject, change func(*entry) error) (entry, error) {
	l.changes++
	for {
		e, number, err := l.newest(ctx)
		switch mine := e.Seats[l.shard.Index]; {
		case err != nil:
			return e, err
		case mine.Writer == l.writer && mine.Change == l.changes:
			l.number, l.claimed = number, true
			return e, nil
		case mine.Writer != l.writer && l.claimed:
			return e, connectors.Superseded(fmt.Errorf("a newer run of this pipeline has taken over %s; to run it in several places, set `shards`", l.prefix))
		}
		if err := change(&e); err != nil {
			return e, err
		}
		e.Version, e.Seats[l.shard.Index] = logVersion, seat{l.writer, l.shard.Count, l.changes, objects}
		if err := l.append(ctx, number+1, e); err != nil {
			return e, err
		}
	}
}

// append tries to create an entry. Only reading the newest shows whether that counted.
func (l *commitLog) append(ctx context.Context, number uint64, e entry) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if err := l.store.Create(ctx, l.key(number), data); err != nil && !errors.Is(err, store.ErrExists) {
		return err
	}
	return l.store.Delete(ctx, l.key(number-1))
}

// takeOver finishes the last commits of this shard's earlier writers, shuts them out, and returns what they left.
func (l *commitLog) takeOver(ctx context.Context) (entry, error) {
	e, err := l.update(ctx, nil, func(e *entry) error { return l.publish(ctx, e.unseat(l.shard)) })
	if err != nil {
		return e, err
	}
	return e, l.sweep(ctx, e)
}

// commit stores positions together with their objects, and brings those into view.
func (l *commitLog) commit(ctx context.Context, moved connectors.Positions, objects []stagedObject, schemas map[string]*columnar.Type) (entry, error) {
	if err := l.store.Sync(ctx); err != nil {
		return entry{}, err
	}
	e, err := l.update(ctx, objects, func(e *entry) error {
		e.Positions.Merge(moved)
		e.learn(schemas)
		return nil
	})
	if err != nil || len(objects) == 0 {
		return e, err
	}
	if err := l.publish(ctx, objects); err != nil {
		return e, err
	}
	// Readers may now take the objects away, which a successor must not mistake for a loss.
	return l.update(ctx, nil, func(*entry) error { return nil })
}
