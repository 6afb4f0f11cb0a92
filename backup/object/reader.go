package object

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"

	"filippo.io/age"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
	"lifeboat/internal/store"
)

// An Origin says where objects are read from.
type Origin struct {
	Store store.Store
	// Identities open encrypted objects.
	Identities []age.Identity
	// Memory lends room for compressed bytes during a call.
	Memory *connectors.Memory
}

// A Reader reads members of one object. It holds nothing that needs closing,
// and is safe for concurrent use.
type Reader struct {
	Index
	from   *Origin
	ref    Ref
	format Format
	cipher *decrypter
	whole  []byte // a small object, which one request fetched along with its index
}

// smallObject is the size up to which a second request costs more than unwanted bytes do.
const smallObject = 128 << 10

// Open reads an object's index.
func (o *Origin) Open(ctx context.Context, ref Ref) (*Reader, error) {
	r, size, err := o.begin(ctx, ref)
	if err != nil {
		return nil, err
	}
	frames, err := r.readIndex(ctx, size, ref.IndexSize)
	if err == nil && (checksum(frames) != ref.IndexCRC || r.Stats() != ref.Stats) {
		err = r.damage(errors.New("its index is not the one in the catalog"))
	}
	return r, err
}

// Discover opens an object that no catalog describes, and works out its Ref.
func (o *Origin) Discover(ctx context.Context, e store.Entry) (*Reader, Ref, error) {
	ref := Ref{Key: e.Key, Size: e.Size}
	r, size, err := o.begin(ctx, ref)
	if err != nil {
		return nil, ref, err
	}
	footer := make([]byte, min(size, int64(r.format.footerSize())))
	if err := r.readAt(ctx, footer, size-int64(len(footer))); err != nil {
		return nil, ref, err
	}
	if ref.IndexSize, _, err = r.format.readFooter(footer); err != nil {
		return nil, ref, r.damage(err)
	}
	frames, err := r.readIndex(ctx, size, ref.IndexSize)
	if err != nil {
		return nil, ref, err
	}
	ref.Stats, ref.IndexCRC = r.Stats(), checksum(frames)
	if r.cipher != nil {
		ref.CipherCRC, err = r.storedCRC(ctx)
	}
	return r, ref, err
}

// begin returns a reader without an index, and the object's decrypted size.
func (o *Origin) begin(ctx context.Context, ref Ref) (r *Reader, size int64, err error) {
	format, encrypted, ok := FormatOf(ref.Key)
	r = &Reader{from: o, ref: ref, format: format}
	if !ok || ref.Size <= 0 {
		return nil, 0, r.damage(errors.New("it is not a data object"))
	}
	if ref.Size <= smallObject {
		whole := make([]byte, ref.Size)
		if err := r.readStored(ctx, whole, 0); err != nil {
			return nil, 0, err
		}
		r.whole = whole
	}
	if !encrypted {
		return r, ref.Size, nil
	}
	if r.cipher, err = r.decrypt(ctx); err != nil {
		return nil, 0, err
	}
	return r, r.cipher.size, nil
}

func (r *Reader) readIndex(ctx context.Context, size, indexSize int64) ([]byte, error) {
	if indexSize <= 0 || indexSize > min(size, maxIndexSize) {
		return nil, r.damage(errNoIndex)
	}
	frames := make([]byte, indexSize)
	if err := r.readAt(ctx, frames, size-indexSize); err != nil {
		return nil, err
	}
	index, err := r.format.decodeIndex(frames, size-indexSize)
	if newer, ok := errors.AsType[*NewerError](err); ok {
		newer.Name = r.ref.Key
		return nil, newer
	} else if err != nil {
		return nil, r.damage(err)
	}
	r.Index = *index
	return frames, nil
}

func (r *Reader) damage(err error) error { return &DamageError{r.ref.Key, err} }

func (r *Reader) readStored(ctx context.Context, p []byte, offset int64) error {
	if r.whole != nil {
		copy(p, r.whole[offset:])
		return nil
	}
	switch err := r.from.Store.ReadAt(ctx, r.ref.Key, p, offset); {
	case errors.Is(err, store.ErrNotFound):
		return r.damage(ErrMissing)
	case errors.Is(err, store.ErrShort):
		return r.damage(errors.New("it is cut short"))
	default:
		return err
	}
}

// ErrMissing is the damage of an object that is not in the store.
var ErrMissing = errors.New("it is missing")

func (r *Reader) readAt(ctx context.Context, p []byte, offset int64) error {
	if r.cipher != nil {
		return r.cipher.readAt(ctx, p, offset)
	}
	return r.readStored(ctx, p, offset)
}

// inflating lets only as many members be inflated at once as there are cores, so that each stays in its cache.
var inflating = make(chan struct{}, runtime.GOMAXPROCS(0))

// Read fetches neighbouring members with one request, and fills log, which is as
// long as their Bytes, with their batches as they were stored. It checks them
// against the index and their own CRCs.
func (r *Reader) Read(ctx context.Context, log []byte, members []Member) error {
	first, last := members[0], members[len(members)-1]
	stored := r.from.Memory.Take(int(last.At + last.Size - first.At))
	defer stored.Release()
	if err := r.readAt(ctx, stored.Bytes, first.At); err != nil {
		return err
	}
	inflating <- struct{}{}
	defer func() { <-inflating }()
	for i := range members {
		m := &members[i]
		if err := r.expand(log[:m.Bytes:m.Bytes], stored.Bytes[m.At-first.At:][:m.Size], m); err != nil {
			return err
		}
		log = log[m.Bytes:]
	}
	return nil
}

func (r *Reader) expand(log, stored []byte, m *Member) error {
	if checksum(stored) != m.CRC {
		return r.damage(fmt.Errorf("the checksum of offsets %d to %d does not match", m.First, m.Last))
	}
	if err := r.format.expand(log, stored); err != nil {
		return r.damage(err)
	}
	var digest uint64
	for len(log) > 0 {
		b, rest, err := batch.Next(log)
		if err == nil {
			err = b.Verify()
		}
		if err == nil && (b.BaseOffset() < m.First || b.LastOffset() > m.Last) {
			err = fmt.Errorf("the batch at offset %d lies outside its member", b.BaseOffset())
		}
		if err != nil {
			return r.damage(err)
		}
		digest, log = digest+Digest(b), rest
	}
	if digest != m.Digest {
		return r.damage(fmt.Errorf("the digest of offsets %d to %d does not match", m.First, m.Last))
	}
	return nil
}

// CheckCiphertext checks every byte of an encrypted object, without a key.
func (o *Origin) CheckCiphertext(ctx context.Context, ref Ref) error {
	r := &Reader{from: o, ref: ref}
	crc, err := r.storedCRC(ctx)
	if err == nil && crc != ref.CipherCRC {
		return r.damage(errors.New("its checksum does not match"))
	}
	return err
}

func (r *Reader) storedCRC(ctx context.Context) (crc uint32, err error) {
	const step = 4 << 20
	buffer := r.from.Memory.Take(int(min(r.ref.Size, step)))
	defer buffer.Release()
	for at := int64(0); at < r.ref.Size; at += step {
		p := buffer.Bytes[:min(r.ref.Size-at, step)]
		if err := r.readStored(ctx, p, at); err != nil {
			return 0, err
		}
		crc = crc32.Update(crc, castagnoli, p)
	}
	return crc, nil
}
