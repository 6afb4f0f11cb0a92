package object

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"

	"filippo.io/age"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/store"
)

// A Destination says how and where objects are written.
type Destination struct {
	Store  store.Store
	Format Format
	// Recipients, if any, are who objects are encrypted to.
	Recipients []age.Recipient
	// Memory holds unfinished objects for a store that takes only whole ones.
	Memory *connectors.Memory
}

// A Writer writes one object. It is not safe for concurrent use.
type Writer struct {
	to            *Destination
	folder, nonce string
	index         Index
	spool         store.Spool
	size          int64
	cipher        io.WriteCloser
	cipherCRC     uint32
}

// NewWriter begins an object in folder, whose name nonce makes unique.
func (d *Destination) NewWriter(folder, nonce string) *Writer {
	w := &Writer{to: d, folder: folder, nonce: nonce}
	if s, ok := d.Store.(store.Spooler); ok {
		w.spool = s.Spool(folder + nonce + ".part")
	} else {
		w.spool = &memorySpool{to: d}
	}
	return w
}

// Size returns the bytes stored so far.
func (w *Writer) Size() int64 { return w.size }

// Members returns the number of members so far.
func (w *Writer) Members() int { return len(w.index.Members) }

// Held returns how much memory the unfinished object takes.
func (w *Writer) Held() (n int64) {
	if w.cipher != nil {
		n = encryptedChunkSize
	}
	if s, ok := w.spool.(*memorySpool); ok {
		n += s.held
	}
	return n
}

// Add appends a member, which the caller may release afterwards.
func (w *Writer) Add(m *Encoded) error {
	if m.Bytes > maxMemberBytes {
		return fmt.Errorf("a batch among offsets %d to %d is larger than %d MiB, the most that a backup holds", m.First, m.Last, batch.MaxInflated>>20)
	}
	w.index.Members = append(w.index.Members, m.Member)
	return w.write(m.parts...)
}

func (w *Writer) write(parts ...[]byte) (err error) {
	if len(w.to.Recipients) == 0 {
		w.size += int64(store.Size(parts))
		return w.spool.Append(parts...)
	}
	if w.cipher == nil {
		if w.cipher, err = age.Encrypt((*cipherOutput)(w), w.to.Recipients...); err != nil {
			return err
		}
	}
	for _, p := range parts {
		if _, err := w.cipher.Write(p); err != nil {
			return err
		}
	}
	return nil
}

type cipherOutput Writer

func (w *cipherOutput) Write(p []byte) (int, error) {
	w.size += int64(len(p))
	w.cipherCRC = crc32.Update(w.cipherCRC, castagnoli, p)
	return len(p), w.spool.Append(p)
}

// Commit ends the object with its index and label, and stores it. It is durable
// after the store's next Sync.
func (w *Writer) Commit(ctx context.Context, label any) (ref Ref, err error) {
	defer w.Abort()
	if w.index.Label, err = json.Marshal(label); err != nil {
		return ref, err
	}
	index, err := w.to.Format.encodeIndex(&w.index)
	if err != nil {
		return ref, err
	}
	if err := w.write(index); err != nil {
		return ref, err
	}
	ref = Ref{Stats: w.index.Stats(), IndexSize: int64(len(index)), IndexCRC: checksum(index)}
	ref.Key = fmt.Sprintf("%s%020d.%020d.%s.log%s", w.folder, ref.First, ref.Last, w.nonce, w.to.Format)
	if w.cipher != nil {
		if err := w.cipher.Close(); err != nil {
			return ref, err
		}
		ref.Key += encryptedSuffix
	}
	ref.Size, ref.CipherCRC = w.size, w.cipherCRC
	return ref, w.spool.Commit(ctx, ref.Key)
}

// Abort discards the object, unless it was committed.
func (w *Writer) Abort() { w.spool.Abort() }

// A memorySpool gathers an object for a single Put.
type memorySpool struct {
	to    *Destination
	pages []*connectors.Buffer
	held  int64
}

func (s *memorySpool) Append(parts ...[]byte) error {
	// Pages of one size are reused best, but most of one would be wasted on a small object.
	const smallPage, largePage = 8 << 10, 256 << 10
	left := store.Size(parts)
	for _, p := range parts {
		for len(p) > 0 {
			if len(s.pages) == 0 || full(s.pages[len(s.pages)-1]) {
				page := s.to.Memory.Take(min(max(smallPage, left, int(s.held)), largePage))
				page.Bytes = page.Bytes[:0]
				s.pages, s.held = append(s.pages, page), s.held+int64(cap(page.Bytes))
			}
			page := s.pages[len(s.pages)-1]
			n := min(len(p), cap(page.Bytes)-len(page.Bytes))
			page.Bytes, p, left = append(page.Bytes, p[:n]...), p[n:], left-n
		}
	}
	return nil
}

func full(page *connectors.Buffer) bool { return len(page.Bytes) == cap(page.Bytes) }

func (s *memorySpool) Commit(ctx context.Context, key string) error {
	parts := make([][]byte, len(s.pages))
	for i, page := range s.pages {
		parts[i] = page.Bytes
	}
	return s.to.Store.Put(ctx, key, parts...)
}

func (s *memorySpool) Abort() {
	for _, page := range s.pages {
		page.Release()
	}
	s.pages, s.held = nil, 0
}
