package bucket

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
	"lifeboat/internal/store"
)

var errReplaced = errors.New("the object no longer begins with what was read from it")

// An unreadableError is an object's own fault, and does not stop the others from being read.
type unreadableError struct{ error }

// readObject goes on from the object's position if the object still begins as it
// did, so one that was only touched, added to or mended repeats nothing.
func (p *pass) readObject(ctx context.Context, o *object, e store.Entry, ahead *fetcher) error {
	err := p.decode(ctx, o, e, ahead.open(e))
	if errors.Is(err, errReplaced) {
		p.env.Report.Addf(connectors.Note, "%s was replaced after it had been read, so it is read again from its start", e.Key)
		again := fetch(ctx, p.store, p.env.Memory, []store.Entry{e})
		defer again.close()
		o.line, o.Sum = 0, 0
		err = p.decode(ctx, o, e, again.open(e))
	}
	if bad, ok := errors.AsType[*connectors.RecordError](err); ok && bad.Partition == o.partition && ctx.Err() == nil {
		p.env.Report.Stopped(&connectors.RecordError{Partition: bad.Partition, Offset: bad.Offset, Err: fmt.Errorf("line %d of %s: %w", bad.Offset, e.Key, bad.Err)})
	} else if errors.As(err, new(unreadableError)) {
		p.env.Report.Addf(connectors.Failed, "%s cannot be read: %v", e.Key, err)
	} else if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrShort) {
		p.env.Report.Addf(connectors.Missing, "%s was deleted or replaced before it had been read to its end", e.Key)
	} else {
		return err
	}
	// What was added to the position may not have been delivered.
	if err := p.out.Flush(ctx); err != nil {
		return err
	}
	durable := p.out.Positions()[o.partition]
	o.line, o.Sum, o.Done, o.failed = 0, 0, "", stamp(e)
	if c := (cursor{}); json.Unmarshal([]byte(durable.Cursor), &c) == nil && c.Key == o.Key {
		o.line, o.Sum = durable.Offset, c.Sum
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func addToSum(sum uint32, m *connectors.Message) uint32 {
	return crc32.Update(crc32.Update(sum+1, castagnoli, m.Key)+1, castagnoli, m.Value)
}

// A reading is one go through an object.
type reading struct {
	*pass
	*object
	sum      uint32
	marks    []mark // one for each waiting record
	bad      []*connectors.RecordError
	badBytes int
}

// A mark is where reading resumes at a record.
type mark struct {
	line int64
	sum  uint32
}

func (p *pass) decode(ctx context.Context, o *object, e store.Entry, raw *objectReader) error {
	if strings.HasSuffix(strings.ToLower(e.Key), ".parquet") {
		return unreadableError{errors.New("the bucket source does not read Parquet; leave it out with `match`")}
	}
	text, err := format.Decompress(e.Key, raw)
	if e.Size == 0 {
		text, err = io.NopCloser(raw), nil
	}
	if err != nil {
		return cmp.Or[error](raw.err, unreadableError{err})
	}
	defer text.Close()
	r, decoder := reading{pass: p, object: o}, format.NewDecoder(p.For(e.Key), text, format.Place{})
	o.Done = ""
	for {
		var m connectors.Message
		err := decoder.Next(&m)
		badLine, isBad := errors.AsType[*format.BadLineError](err)
		switch {
		case err == nil:
			err = r.take(ctx, &m)
		case isBad && raw.err == nil:
			err = r.refuse(ctx, &m, badLine)
		case errors.Is(err, io.EOF) && raw.err == nil:
			return r.finish(ctx, e)
		default:
			return cmp.Or[error](r.emit(ctx), raw.err, unreadableError{err})
		}
		if err != nil {
			return err
		}
	}
}

// reach reports whether a line is new, once the lines before the position have proved to be the same.
func (r *reading) reach(line int64) (isNew bool, err error) {
	if line >= r.line && r.sum != r.Sum {
		return false, errReplaced
	}
	return line >= r.line, nil
}

func (r *reading) take(ctx context.Context, m *connectors.Message) error {
	isNew, err := r.reach(m.Offset)
	before := r.sum
	if r.sum = addToSum(r.sum, m); !isNew {
		return err
	}
	r.batcher.Add(m)
	r.marks, r.line, r.Sum = append(r.marks, mark{m.Offset, before}), m.Offset+1, r.sum
	if r.batcher.Full() {
		return r.emit(ctx)
	}
	return nil
}

func (r *reading) refuse(ctx context.Context, m *connectors.Message, why *format.BadLineError) error {
	if isNew, err := r.reach(m.Offset); !isNew {
		return err
	}
	if r.env.DeadLetter == nil {
		return cmp.Or[error](r.emit(ctx), &connectors.RecordError{Partition: r.partition, Offset: m.Offset, Err: why.Err})
	}
	record := connectors.Record{Record: *m, Partition: r.partition, Topic: r.Topic}
	r.bad, r.line = append(r.bad, connectors.NewRecordError(&record, fmt.Errorf("%s: %w", r.Key, why))), m.Offset+1
	if r.badBytes += len(m.Value) + 100; r.badBytes > 1<<20 {
		return r.emit(ctx)
	}
	return nil
}

func (r *reading) finish(ctx context.Context, e store.Entry) error {
	if _, err := r.reach(r.line); err != nil {
		return err
	}
	r.Done = stamp(e)
	return r.emit(ctx)
}

func (r *reading) emit(ctx context.Context) error {
	c, err := r.batcher.Chunk(ctx, r.env.Memory, r.partition, r.position())
	if err != nil {
		return err
	}
	marks, key := r.marks, r.Key
	c.Before = func(line int64) connectors.Position {
		at := marks[slices.IndexFunc(marks, func(m mark) bool { return m.line >= line })]
		return (&object{cursor: cursor{Version: cursorVersion, Key: key, Sum: at.sum}, line: at.line}).position()
	}
	if err := r.env.Reject(ctx, r.bad...); err != nil {
		c.Release()
		return err
	}
	r.marks, r.bad, r.badBytes = make([]mark, 0, len(marks)), nil, 0
	return r.out.Write(ctx, c)
}
