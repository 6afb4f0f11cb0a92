package object

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"filippo.io/age"
)

// age encrypts in chunks that can be opened one at a time.
const (
	chunkSize          = 64 << 10
	chunkOverhead      = 16
	encryptedChunkSize = chunkSize + chunkOverhead
)

// ErrNoKey means that an object is encrypted, and no identity that was given opens it.
var ErrNoKey = errors.New("the backup is encrypted; give its private key with --identity FILE")

// A decrypter reads ranges of an encrypted object. age asks for one chunk at a
// time, so each range is fetched whole first and lent to it as a window.
type decrypter struct {
	object *Reader
	plain  io.ReaderAt
	size   int64

	mu      sync.Mutex
	windows []*window
	// opening serves what age reads to open the object: its header and last chunk.
	opening func(p []byte, offset int64) error
}

type window struct {
	at    int64
	bytes []byte
}

func (r *Reader) decrypt(ctx context.Context) (*decrypter, error) {
	if len(r.from.Identities) == 0 {
		return nil, ErrNoKey
	}
	var storeErr error
	d := &decrypter{object: r, opening: func(p []byte, offset int64) error {
		storeErr = r.readStored(ctx, p, offset)
		return storeErr
	}}
	var err error
	d.plain, d.size, err = age.DecryptReaderAt(d, r.ref.Size, r.from.Identities...)
	d.opening = nil
	switch {
	case storeErr != nil:
		return nil, storeErr
	case errors.As(err, new(*age.NoIdentityMatchError)):
		// A flipped bit in the header looks just like a wrong key.
		if r.ref.CipherCRC != 0 {
			if err := r.from.CheckCiphertext(ctx, r.ref); err != nil {
				return nil, err
			}
		}
		return nil, fmt.Errorf("the key that was given does not open %s: %w", r.ref.Key, ErrNoKey)
	case err != nil:
		return nil, r.damage(err)
	}
	return d, nil
}

// ReadAt gives age the stored bytes.
func (d *decrypter) ReadAt(p []byte, offset int64) (int, error) {
	if d.opening != nil {
		if err := d.opening(p, offset); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, w := range d.windows {
		if offset >= w.at && offset+int64(len(p)) <= w.at+int64(len(w.bytes)) {
			return copy(p, w.bytes[offset-w.at:]), nil
		}
	}
	return 0, io.ErrUnexpectedEOF
}

func (d *decrypter) readAt(ctx context.Context, p []byte, offset int64) error {
	chunks := func(n int64) int64 { return (n + chunkSize - 1) / chunkSize }
	stored := d.object.ref.Size
	header := stored - d.size - chunks(d.size)*chunkOverhead
	start := header + offset/chunkSize*encryptedChunkSize
	end := min(stored, header+chunks(offset+int64(len(p)))*encryptedChunkSize)

	buffer := d.object.from.Memory.Take(int(end - start))
	defer buffer.Release()
	if err := d.object.readStored(ctx, buffer.Bytes, start); err != nil {
		return err
	}
	w := &window{start, buffer.Bytes}
	d.mu.Lock()
	d.windows = append(d.windows, w)
	d.mu.Unlock()
	n, err := d.plain.ReadAt(p, offset)
	d.mu.Lock()
	d.windows = slices.DeleteFunc(d.windows, func(other *window) bool { return other == w })
	d.mu.Unlock()
	if n < len(p) {
		return d.object.damage(err)
	}
	return nil
}
