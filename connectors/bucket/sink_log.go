package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
	"lifeboat/internal/store"
)

const (
	logVersion = 1
	// Entries' names count down from here, so that the newest lists first.
	lastNumber = 999_999_999_999
	// requestsAtOnce bounds concurrent uploads and moves.
	requestsAtOnce = 16
)

// An entry is a pipeline's whole state after one commit.
type entry struct {
	Version   int                       `json:"version"`
	Writer    string                    `json:"writer"`
	Positions connectors.Positions      `json:"positions"`
	Objects   []stagedObject            `json:"objects,omitempty"`
	Schemas   map[string]*columnar.Type `json:"schemas,omitempty"`
}

// A stagedObject has been uploaded, and belongs at Key once it is committed.
type stagedObject struct {
	Staged string `json:"staged"`
	Key    string `json:"key"`
	Size   int    `json:"size"`
}

// A commitLog is a numbered series of entries, of which only the newest counts.
//
// A writer creates the number after the newest, so of two only one succeeds.
// Older entries are deleted, which lets a writer that slept create a number
// again; it therefore acts on its entry only if that is then the newest.
type commitLog struct {
	store   store.Store
	report  *connectors.Report
	prefix  string
	writer  string
	claimed bool
	number  uint64 // of the newest entry
}

func newCommitLog(env *connectors.Env) *commitLog {
	return &commitLog{report: env.Report, prefix: "_lifeboat/pipeline=" + url.QueryEscape(env.Pipeline) + "/", writer: strings.ToLower(rand.Text())}
}

func (l *commitLog) key(number uint64) string {
	return fmt.Sprintf("%scommits/%012d", l.prefix, lastNumber-number)
}

// stagingKey sorts by the commit that an object is meant for.
func (l *commitLog) stagingKey(number uint64, name string) string {
	return fmt.Sprintf("%sstaged/%012d-%s", l.prefix, number, name)
}

var errOvertaken = errors.New("another writer committed first")

func (l *commitLog) superseded() error {
	return connectors.Superseded(fmt.Errorf("a newer run of this pipeline has taken over %s; run each pipeline in one place", l.prefix))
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

func (l *commitLog) newest(ctx context.Context) (e entry, err error) {
	if l.number, err = l.newestNumber(ctx); err != nil || l.number == 0 {
		return entry{Positions: connectors.Positions{}}, err
	}
	data, err := l.store.Get(ctx, l.key(l.number))
	if errors.Is(err, store.ErrNotFound) {
		return e, errOvertaken
	} else if err != nil {
		return e, err
	}
	switch err := json.Unmarshal(data, &e); {
	case e.Version > logVersion:
		return e, fmt.Errorf("%s was written by a newer Lifeboat (version %d); upgrade this one", l.key(l.number), e.Version)
	case err != nil || e.Version == 0 || e.Positions == nil:
		return e, fmt.Errorf("%s is damaged, so there is no telling what has been written; restore it, or give the pipeline another name and an empty target", l.key(l.number))
	}
	return e, nil
}

// takeOver finishes the last commit, shuts out its writer, and returns it.
func (l *commitLog) takeOver(ctx context.Context) (entry, error) {
	for {
		last, err := l.newest(ctx)
		if err == nil && l.claimed && last.Writer != l.writer {
			return last, l.superseded()
		}
		if err == nil {
			err = l.republish(ctx, last.Objects)
		}
		if err == nil {
			err = l.append(ctx, entry{Positions: last.Positions, Schemas: last.Schemas})
		}
		if err == nil {
			l.claimed = true
			return last, l.sweep(ctx)
		} else if !errors.Is(err, errOvertaken) {
			return last, err
		}
	}
}

func (l *commitLog) commit(ctx context.Context, e entry) error {
	if err := l.store.Sync(ctx); err != nil {
		return err
	}
	if err := l.append(ctx, e); errors.Is(err, errOvertaken) {
		// Opening again tells a successor from a late arrival of this writer's own request.
		return connectors.Retriable(err)
	} else if err != nil {
		return err
	}
	if err := l.publish(ctx, e.Objects); err != nil {
		return err
	}
	return l.store.Delete(ctx, l.key(l.number-1))
}

func (l *commitLog) append(ctx context.Context, e entry) error {
	e.Version, e.Writer = logVersion, l.writer
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	key := l.key(l.number + 1)
	if err = l.store.Create(ctx, key, data); errors.Is(err, store.ErrExists) { // perhaps by a try whose reply was lost
		var found []byte
		if found, err = l.store.Get(ctx, key); errors.Is(err, store.ErrNotFound) || err == nil && !bytes.Equal(found, data) {
			return errOvertaken
		}
	}
	if err != nil {
		return err
	}
	if newest, err := l.newestNumber(ctx); err != nil || newest != l.number+1 {
		return cmp.Or(err, errOvertaken)
	}
	l.number++
	return nil
}

// republish finishes the newest commit. The entry before it is deleted only once that has been done.
func (l *commitLog) republish(ctx context.Context, objects []stagedObject) error {
	if len(objects) == 0 {
		return nil
	}
	if unfinished, err := l.exists(ctx, l.key(l.number-1)); !unfinished {
		return err
	}
	return l.publish(ctx, objects)
}

func (l *commitLog) exists(ctx context.Context, key string) (bool, error) {
	err := l.store.ReadAt(ctx, key, make([]byte, 1), 0)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// move brings an object into view, unless that has been done.
func (l *commitLog) move(ctx context.Context, o stagedObject) error {
	moveErr := store.Move(ctx, l.store, o.Staged, o.Key, o.Size)
	if !errors.Is(moveErr, store.ErrNotFound) {
		return moveErr
	}
	if staged, err := l.exists(ctx, o.Staged); staged || err != nil {
		return cmp.Or(err, fmt.Errorf("the store cannot copy an object that it holds: %w", moveErr))
	}
	inView, err := l.exists(ctx, o.Key)
	if !inView && err == nil {
		l.report.Addf(connectors.Missing, "%s was committed, but is neither in place nor at %s; unless a reader has taken it away, its records are lost", o.Key, o.Staged)
	}
	return err
}

// publish moves committed objects into view.
func (l *commitLog) publish(ctx context.Context, objects []stagedObject) error {
	byFolder := map[string][]stagedObject{}
	for _, o := range objects {
		byFolder[path.Dir(o.Key)] = append(byFolder[path.Dir(o.Key)], o)
	}
	var moves errgroup.Group
	moves.SetLimit(requestsAtOnce)
	for _, inOrder := range byFolder { // so that a reader who polls a folder meets its objects in order
		moves.Go(func() error {
			for _, o := range inOrder {
				if err := l.move(ctx, o); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := moves.Wait(); err != nil {
		return err
	}
	return l.store.Sync(ctx)
}

// sweep deletes older entries, and what was staged for commits that can no
// longer happen. It also makes sure that the store can fence at all.
func (l *commitLog) sweep(ctx context.Context) error {
	listed, err := l.store.List(ctx, l.prefix, 0)
	for _, o := range listed {
		old := strings.HasPrefix(o.Key, l.prefix+"commits/") && o.Key > l.key(l.number)
		orphan := strings.HasPrefix(o.Key, l.prefix+"staged/") && o.Key < l.stagingKey(l.number+1, "")
		if err == nil && (old || orphan) {
			err = l.store.Delete(ctx, o.Key)
		}
	}
	for range 2 {
		if err == nil {
			err = l.store.Create(ctx, l.prefix+"created-once", []byte("This shows that the store refuses to create a key twice.\n"))
		}
	}
	if err == nil {
		return errors.New("the store ignores conditional writes (If-None-Match), without which two runs could write the same records")
	} else if errors.Is(err, store.ErrExists) {
		return nil
	}
	return err
}
