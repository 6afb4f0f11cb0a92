package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

const (
	// A file that changed lately stays open, so that its last lines survive its deletion.
	holdFor  = time.Minute
	mostHeld = 256
	// A last line with no line break is taken as whole once its file has been still this long:
	// in a run with an end, or after the file has been rotated.
	stillOnce, stillRotated = time.Second, 5 * time.Second
	// turn is how much of one file is read before the others get theirs.
	turn = 32 << 20
)

const cursorVersion = 1

// A cursor is a file's [connectors.Position.Cursor].
type cursor struct {
	Version int          `json:"file"`
	Path    string       `json:"path"`
	Family  string       `json:"family"`
	Inode   inode        `json:"inode"`
	Place   format.Place `json:"place"`
	// Modified is the file's time when it was last read.
	Modified int64 `json:"modified,omitempty"`
	// Done is the file's stamp when it was last read to its end.
	Done stamp `json:"done,omitzero"`
}

// A tail follows one file, which is one partition.
type tail struct {
	cursor
	partition connectors.Partition
	skipTo    int64

	at          entry // where the file was last seen
	tried       stamp // the file's, when reading it last got no further
	file        *os.File
	lost        bool
	unnamed     bool // it can be reached only through file
	overwritten bool // the inode has other content now
	stopped     bool
	warned      bool
}

// isIn reports whether the file with the tail's inode still has its content.
func (t *tail) isIn(e entry) bool {
	if e.stamp == t.Done || e.stamp == t.at.stamp && !t.lost {
		return true
	}
	// Any other failure is reported when the file is read.
	if !differs(e.holds(&t.Place)) {
		return true
	}
	// Unless the name was taken by another file a moment ago, the content has changed.
	now, _ := look([]string{e.path})
	t.overwritten = len(now) == 1 && now[0].inode == e.inode
	return false
}

func (t *tail) spell(place format.Place) string {
	c := t.cursor
	c.Place, c.Done = place, stamp{}
	return c.String()
}

func (c cursor) String() string {
	text, _ := json.Marshal(c) // it has nothing that can fail
	return string(text)
}

func (w *watcher) letGo(t *tail) {
	if t.file != nil {
		t.file.Close()
		t.file = nil
		w.held--
	}
}

// follow reads what is new in a file, and reports whether there is more.
func (w *watcher) follow(ctx context.Context, t *tail) (more bool, err error) {
	still := time.Since(time.Unix(0, t.at.stamp.Modified))
	defer func() {
		if still > holdFor || w.held > mostHeld || w.env.Once {
			w.letGo(t)
		}
	}()
	final := w.env.Once || format.Compression(t.at.path) != "" || still > stillRotated && w.superseded(t)
	switch {
	case t.lost || t.stopped || t.at.stamp == t.tried && (!final || t.Place.Bytes == t.at.stamp.Size || format.Compression(t.at.path) != ""):
		return false, nil
	case t.at.stamp == t.Done && t.at.path == t.Path:
		return false, nil
	}
	err = w.read(ctx, t, final)
	if bad, ok := err.(*connectors.RecordError); ok { //nolint:errorlint // a wrapped one is the sink's, and the engine starts again
		named := *bad
		if !errors.As(bad.Err, new(*format.BadLineError)) {
			named.Err = fmt.Errorf("%s: line %d: %w", t.Path, bad.Offset, bad.Err)
		}
		w.env.Report.Stopped(&named)
		t.stopped = true
		return false, nil
	}
	if fault, ok := errors.AsType[readError](err); ok {
		t.tried = t.at.stamp
		if w.env.Once || !errors.Is(fault.error, io.ErrUnexpectedEOF) { // it may still be being compressed
			w.env.Report.Addf(connectors.Failed, "%s: %v", t.at.path, fault.error)
		}
		return false, nil
	}
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil, err
}

// superseded reports whether a newer file has taken the tail's first name.
func (w *watcher) superseded(t *tail) bool {
	family := w.families[t.Family]
	return family[len(family)-1] != t
}

// read takes one turn at a file, and returns io.EOF if that was enough.
func (w *watcher) read(ctx context.Context, t *tail, final bool) error {
	text, err := w.open(t)
	if err != nil {
		return err
	}
	defer text.Close()
	t.Path, t.Modified = t.at.path, t.at.stamp.Modified
	p := pump{
		env: w.env, out: w.out, batcher: &w.batcher, decoder: format.NewDecoder(w.config.For(t.Family), &guarded{text, t}, t.Place),
		name: t.Path, partition: t.partition, skipTo: t.skipTo, cursor: t.spell,
	}
	p.decoder.Growing = true
	for until := t.Place.Bytes + turn; err == nil; t.Place = p.decoder.Place() {
		if !w.env.Once && t.Place.Bytes > until && format.Compression(t.Path) == "" {
			return nil
		}
		if err = p.next(ctx); !t.overwritten && errors.Is(err, io.EOF) && p.decoder.Growing && p.decoder.Unfinished() && final && w.settled(ctx, t) {
			p.decoder.Growing, err = false, nil
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	if t.overwritten {
		return io.EOF
	}
	if t.tried = t.at.stamp; p.decoder.Unfinished() {
		w.noteUnfinished(t)
		return io.EOF
	}
	t.Done = t.at.stamp
	next := p.position(t.Place, t.Place.Lines+1)
	next.Cursor = t.String()
	if err := w.out.Write(ctx, &connectors.Chunk{Partition: t.partition, Next: next}); err != nil {
		return err
	}
	return io.EOF
}

func (w *watcher) noteUnfinished(t *tail) {
	if !t.warned {
		t.warned = true
		w.env.Log.Info("the last line has no line break yet, and waits for one", "file", t.Path)
	}
}

// settled waits, if need be, to see that nobody is in the middle of writing the file.
func (w *watcher) settled(ctx context.Context, t *tail) bool {
	select {
	case <-time.After(min(stillOnce-time.Since(time.Unix(0, t.at.stamp.Modified)), stillOnce)):
	case <-ctx.Done():
		return false
	}
	info, err := t.file.Stat()
	return err == nil && newEntry(t.Path, info) == t.at
}

// open returns io.EOF if the file has just been rotated, which the next poll sorts out.
func (w *watcher) open(t *tail) (text io.ReadCloser, err error) {
	if t.file == nil {
		if t.file, err = os.Open(t.at.path); err == nil {
			w.held++
		}
	}
	if err == nil {
		if info, statErr := t.file.Stat(); statErr == nil && newEntry("", info).inode != t.Inode {
			w.letGo(t)
			err = fs.ErrNotExist
		} else {
			text, err = openAt(t.file, t.at, &t.Place)
		}
	}
	switch {
	case err == nil:
		return text, nil
	case differs(err):
		t.overwritten = true
		return nil, io.EOF
	case errors.Is(err, fs.ErrNotExist):
		return nil, io.EOF
	}
	return nil, readError{fmt.Errorf("cannot be read: %w", err)}
}

// guarded ends a plain file's text as soon as the file has been truncated and
// written anew, so that no line is pieced together from two contents.
type guarded struct {
	io.Reader
	tail *tail
}

func (g *guarded) Read(p []byte) (int, error) {
	n, err := g.Reader.Read(p)
	if t := g.tail; n > 0 && format.Compression(t.Path) == "" && differs(t.Place.Reach(io.NewSectionReader(t.file, 0, t.at.stamp.Size))) {
		t.overwritten = true
		return 0, io.EOF
	}
	return n, err
}
