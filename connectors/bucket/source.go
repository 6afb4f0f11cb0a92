package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
	"lifeboat/internal/store"
)

// SourceConfig configures the bucket source.
type SourceConfig struct {
	Location      `yaml:",inline"`
	format.Config `yaml:",inline"`
	Topic         string              `yaml:"topic" doc:"The topic that the records belong to. Each object is a partition, and a line's number is its offset."`
	Match         connectors.Patterns `yaml:"match" doc:"The objects to read, as patterns such as *.csv over their keys below the URL. By default all."`
	PollEvery     time.Duration       `yaml:"poll_every" doc:"How often to list the objects."`
}

// Defaults fills in what a config may leave out.
func (c *SourceConfig) Defaults() { c.Topic, c.PollEvery = "objects", 10*time.Second }

// Validate reports settings that cannot work.
func (c *SourceConfig) Validate() error {
	if c.PollEvery <= 0 {
		return errors.New("poll_every must be above zero")
	}
	return cmp.Or(c.Check(), connectors.CheckTopic(c.Topic), store.Validate(c.URL))
}

const cursorVersion = 1

// A cursor is what a position knows of its object. The position's offset is the next line.
type cursor struct {
	Version int    `json:"bucket"`
	Key     string `json:"key"`
	// Sum is the checksum of the records before the position.
	Sum uint32 `json:"sum"`
	// Done is the object's stamp, if it was read to its end.
	Done string `json:"done,omitempty"`
}

func stamp(e store.Entry) string { return fmt.Sprint(e.Size, "@", e.Modified.UnixNano()) }

// An object is one that has been read, wholly or in part, or is about to be.
type object struct {
	cursor
	partition connectors.Partition
	line      int64
	failed    string // the stamp that it had when it could not be read in this pass
}

func (o *object) position() connectors.Position {
	text, _ := json.Marshal(o.cursor) // it holds only text and numbers
	return connectors.Position{Started: true, Offset: o.line, LeaderEpoch: -1, Cursor: string(text)}
}

type source struct {
	SourceConfig
	env *connectors.Env
}

// NewSource returns a bucket source.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	return &source{config, env}, nil
}

func (s *source) Probe(ctx context.Context) error { return s.probe(ctx, s.env) }

func (*source) Close() error { return nil }

// A pass is one call of Read.
type pass struct {
	*source
	out     connectors.Output
	store   store.Store
	known   map[string]*object
	next    int32 // the first partition number never used
	batcher connectors.Batcher
}

func (s *source) Read(ctx context.Context, out connectors.Output) error {
	objects, err := store.Open(ctx, s.URL, s.env.Dir)
	if err != nil {
		return err
	}
	defer objects.Close()
	p := &pass{source: s, out: out, store: objects, known: map[string]*object{}}
	if err := p.resume(out.Positions()); err != nil {
		return err
	}
	for {
		if err := p.readNew(ctx); err != nil || s.env.Once {
			return failure(err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(s.PollEvery):
		}
	}
}

func (p *pass) resume(stored connectors.Positions) error {
	for partition, at := range stored {
		o := &object{partition: partition, line: at.Offset}
		switch err := json.Unmarshal([]byte(at.Cursor), &o.cursor); {
		case err != nil || o.Version == 0 || partition.Topic != p.Topic:
			return errors.New("the stored positions are not those of a bucket source with this topic; give the pipeline another name")
		case o.Version > cursorVersion:
			return fmt.Errorf("the stored positions are from a newer Lifeboat (version %d); upgrade this one", o.Version)
		}
		p.known[o.Key], p.next = o, max(p.next, partition.Index+1)
	}
	return nil
}

// wanted passes over what other tools write beside their objects, or before they are whole.
func (p *pass) wanted(key string) bool {
	return !hidden(key) && !strings.HasSuffix(key, ".tmp") && !strings.HasSuffix(key, ".part") && (len(p.Match) == 0 || p.Match.Match(key))
}

// readNew reads, in order of key, the objects that are new, changed or unfinished.
func (p *pass) readNew(ctx context.Context) error {
	listed, err := p.store.List(ctx, "", 0)
	if err != nil {
		return err
	}
	due, spent := p.due(listed)
	if p.env.Once && len(p.known) == 0 {
		p.env.Report.Addf(connectors.Note, "there are no objects to read in %s", store.Display(p.URL))
	}
	ahead := fetch(ctx, p.store, p.env.Memory, due)
	defer ahead.close()
	for _, e := range due {
		if err := p.readObject(ctx, p.known[e.Key], e, ahead); err != nil {
			return err
		}
	}
	for _, o := range spent {
		delete(p.known, o.Key)
		if err := p.out.Write(ctx, &connectors.Chunk{Partition: o.partition}); err != nil {
			return err
		}
	}
	return nil
}

// due gives each new object a partition. For each, it names an object that is
// gone, so that the positions do not outgrow the listing, and yet a listing
// that is empty for a while costs none.
func (p *pass) due(listed []store.Entry) (due []store.Entry, spent []*object) {
	gone, first := maps.Clone(p.known), p.next
	for _, e := range listed {
		delete(gone, e.Key)
		o := p.known[e.Key]
		if !p.wanted(e.Key) || o != nil && (o.Done == stamp(e) || o.failed == stamp(e)) {
			continue
		}
		if due = append(due, e); o == nil {
			p.known[e.Key] = &object{cursor: cursor{Version: cursorVersion, Key: e.Key}, partition: connectors.Partition{Topic: p.Topic, Index: p.next}}
			p.next++
		}
	}
	spent = slices.SortedFunc(maps.Values(gone), func(a, b *object) int { return a.partition.Compare(b.partition) })
	return due, spent[:min(len(spent), int(p.next-first))]
}
