package bucket

import (
	"context"
	"io"

	"lifeboat/connectors"
	"lifeboat/internal/store"
)

// A fetcher reads ahead through a list of objects, so that neither a large one
// nor many small ones cost a round trip at a time.
type fetcher struct {
	parts   chan *part
	current *part
	cancel  context.CancelFunc
	ctx     context.Context
}

// A part is a range of an object.
type part struct {
	key    string
	buffer *connectors.Buffer
	done   chan error
}

func fetch(ctx context.Context, from store.Store, memory *connectors.Memory, objects []store.Entry) *fetcher {
	const partsAhead = 8
	partSize := min(2<<20, memory.Limit()/64)
	f := &fetcher{parts: make(chan *part, partsAhead)}
	f.ctx, f.cancel = context.WithCancel(ctx)
	go func() {
		defer close(f.parts)
		for _, o := range objects {
			for offset := int64(0); offset < o.Size && f.ctx.Err() == nil; offset += partSize {
				p := &part{o.Key, memory.Take(int(min(partSize, o.Size-offset))), make(chan error, 1)}
				go func() {
					p.done <- from.ReadAt(f.ctx, o.Key, p.buffer.Bytes, offset)
					close(p.done)
				}()
				f.parts <- p
			}
		}
	}()
	return f
}

// advance gives up the current part and takes the next, which is nil at the end.
func (f *fetcher) advance() {
	if f.current != nil {
		<-f.current.done
		f.current.buffer.Release()
	}
	f.current = <-f.parts
}

func (f *fetcher) close() {
	f.cancel()
	for f.advance(); f.current != nil; {
		f.advance()
	}
}

// open returns a reader for an object. Objects are opened in the list's order, and need not be read to their ends.
func (f *fetcher) open(o store.Entry) *objectReader {
	return &objectReader{fetcher: f, key: o.Key, left: o.Size}
}

type objectReader struct {
	fetcher *fetcher
	key     string
	left    int64
	unread  []byte
	err     error // of the store
}

func (r *objectReader) Read(p []byte) (int, error) {
	for f := r.fetcher; len(r.unread) == 0 && r.left > 0 && r.err == nil; {
		if f.advance(); f.current == nil {
			r.err = context.Cause(f.ctx)
		} else if f.current.key == r.key {
			r.unread, r.err = f.current.buffer.Bytes, <-f.current.done
		}
	}
	if r.err != nil {
		return 0, r.err
	} else if r.left == 0 {
		return 0, io.EOF
	}
	n := copy(p, r.unread)
	r.unread, r.left = r.unread[n:], r.left-int64(n)
	return n, nil
}
