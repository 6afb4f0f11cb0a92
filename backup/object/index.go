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
	// The last note of an object is the magic, the version as a digit, the length
	// of the notes before it, and the CRC-32C of those notes and the digit.
	indexMagic   = "LBX"
	indexVersion = 1

	maxIndexSize = 4 << 20
	// MaxMembers is the most that an object may have.
	MaxMembers = 1024
	// maxMemberBytes has room for the largest batch that can be opened, and its neighbours.
	maxMemberBytes = batch.MaxInflated + 4*MemberSize
)

var errNoIndex = errors.New("its index is unreadable")

func (f Format) appendFooter(dst, notes []byte, version int) []byte {
	digit := []byte{byte('0' + version)}
	note := le.AppendUint32(append([]byte(indexMagic), digit...), uint32(len(notes)))
	return f.appendNote(dst, le.AppendUint32(note, checksum(notes, digit)))
}

func (f Format) footerSize() int { return len(f.appendFooter(nil, nil, indexVersion)) }

func (f Format) encodeIndex(index *Index) ([]byte, error) {
	text, err := json.Marshal(index)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, len(text)+128)
	for note := range slices.Chunk(text, maxNote) {
		out = f.appendNote(out, note)
	}
	if out = f.appendFooter(out, out, indexVersion); len(out) > maxIndexSize {
		return nil, fmt.Errorf("the object's index and its topic's settings take more than %d MiB", maxIndexSize>>20)
	}
	return out, nil
}

// readFooter reads from an object's last footerSize bytes how long its index is, footer included, and its version.
func (f Format) readFooter(footer []byte) (size int64, version int, err error) {
	note, _, ok := f.cutNote(footer)
	note, known := bytes.CutPrefix(note, []byte(indexMagic))
	if !ok || !known || len(note) != 9 || note[0] < '1' {
		return 0, 0, errNoIndex
	}
	return int64(le.Uint32(note[1:])) + int64(len(footer)), int(note[0] - '0'), nil
}

// decodeIndex reads the index that follows membersSize bytes of members.
func (f Format) decodeIndex(frames []byte, membersSize int64) (*Index, error) {
	notes := frames[:max(0, len(frames)-f.footerSize())]
	footer := frames[len(notes):]
	switch _, version, err := f.readFooter(footer); {
	case err != nil || !bytes.Equal(footer, f.appendFooter(nil, notes, version)):
		return nil, errNoIndex
	case version > indexVersion:
		return nil, &NewerError{Version: version, Known: indexVersion}
	}
	var text []byte
	for len(notes) > 0 {
		note, rest, ok := f.cutNote(notes)
		if !ok {
			return nil, errNoIndex
		}
		text, notes = append(text, note...), rest
	}
	// The members are counted first, since two bytes of text can make one.
	const mostFields = 32
	var raw struct{ Members, Label json.RawMessage }
	if json.Unmarshal(text, &raw) != nil || bytes.Count(raw.Members, []byte(",")) > MaxMembers*mostFields {
		return nil, errNoIndex
	}
	index := &Index{Label: raw.Label}
	if err := json.Unmarshal(raw.Members, &index.Members); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoIndex, err)
	}
	return index, index.place(membersSize)
}

// storedBound is the most that n bytes take once they are compressed or framed.
func storedBound(n int64) int64 { return n + n/64 + 1024 }

// place sets each member's position, and checks that they can be true.
func (x *Index) place(membersSize int64) error {
	at, last := int64(0), int64(-1)
	for i := range x.Members {
		m := &x.Members[i]
		if m.Bytes > maxMemberBytes {
			return fmt.Errorf("it claims a member of %d bytes, and the limit is %d MiB", m.Bytes, maxMemberBytes>>20)
		}
		if !m.Possible() || m.Size <= 0 || m.Size > min(membersSize-at, storedBound(m.Bytes)) || m.First <= last || m.Codec > batch.Zstd {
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
