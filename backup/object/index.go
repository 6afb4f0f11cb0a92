package object

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"lifeboat/internal/batch"
)

// An Index lists an object's members, in order.
type Index struct {
	Members []Member `json:"members"`
	// Label says where the object belongs, so that a lost catalog can be rebuilt.
	Label json.RawMessage `json:"label,omitempty"`
}

// A Member is about a mebibyte of whole batches, compressed on its own.
type Member struct {
	Stats
	// At is where the member starts in the decrypted object. The index leaves it out.
	At int64 `json:"-"`
	// Size is its compressed length, and CRC the CRC-32C of those bytes.
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc"`
	// Digest is the [Digest] of its batches as stored.
	Digest uint64 `json:"digest"`
	// Codec, unless None, is what the batches were compressed with before they were stored opened.
	Codec batch.Codec `json:"codec,omitempty"`
}

const (
	// The last note of an object is the magic, then the length and CRC-32C of the notes before it.
	indexMagic = "LBX1"

	maxIndexSize = 16 << 20
	// maxMemberBytes is far above any batch that Kafka is set up to take.
	maxMemberBytes = 1 << 30
)

var errNoIndex = errors.New("its index is unreadable")

func (f Format) appendFooter(dst []byte, size int, crc uint32) []byte {
	return f.appendNote(dst, le.AppendUint32(le.AppendUint32([]byte(indexMagic), uint32(size)), crc))
}

func (f Format) footerSize() int { return len(f.appendFooter(nil, 0, 0)) }

func (f Format) encodeIndex(index *Index) ([]byte, error) {
	text, err := json.Marshal(index)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, len(text)+128)
	for note := range slices.Chunk(text, maxNote) {
		out = f.appendNote(out, note)
	}
	return f.appendFooter(out, len(out), checksum(out)), nil
}

// indexSize reads from an object's last footerSize bytes how long its index is, footer included.
func (f Format) indexSize(footer []byte) (int64, error) {
	note, _, ok := f.cutNote(footer)
	if !ok || len(note) != len(indexMagic)+8 || !bytes.HasPrefix(note, []byte(indexMagic)) {
		return 0, errNoIndex
	}
	return int64(le.Uint32(note[len(indexMagic):])) + int64(len(footer)), nil
}

// decodeIndex reads the index that follows membersSize bytes of members.
func (f Format) decodeIndex(frames []byte, membersSize int64) (*Index, error) {
	notes := frames[:max(0, len(frames)-f.footerSize())]
	if !bytes.Equal(frames[len(notes):], f.appendFooter(nil, len(notes), checksum(notes))) {
		return nil, errNoIndex
	}
	var text []byte
	for len(notes) > 0 {
		note, rest, ok := f.cutNote(notes)
		if !ok {
			return nil, errNoIndex
		}
		text, notes = append(text, note...), rest
	}
	index := new(Index)
	if err := json.Unmarshal(text, index); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoIndex, err)
	}
	return index, index.place(membersSize)
}

// place sets each member's position, and checks that they can be true.
func (x *Index) place(membersSize int64) error {
	at, last := int64(0), int64(-1)
	for i := range x.Members {
		m := &x.Members[i]
		if m.Size <= 0 || m.Size > membersSize-at || m.Bytes < batch.HeaderSize || m.Bytes > maxMemberBytes ||
			m.First <= last || m.Last < m.First || m.Codec > batch.Zstd {
			return errNoIndex
		}
		m.At, at, last = at, at+m.Size, m.Last
	}
	if at != membersSize || at == 0 {
		return errNoIndex
	}
	return nil
}

// Stats sums up the members.
func (x *Index) Stats() (s Stats) {
	for i := range x.Members {
		s.add(x.Members[i].Stats)
	}
	return s
}
