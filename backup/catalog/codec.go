package catalog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// ErrCorrupt is wrapped by every error about a catalog that is not as it was written.
var ErrCorrupt = errors.New("the catalog is damaged")

// The folders of the catalog and of its checkpoints, which only save readers time.
const (
	Folder           = "catalog/"
	CheckpointFolder = "checkpoints/"
)

const (
	// Names count down from here, because every store lists in rising order and
	// a writer wants the newest entries from one short listing.
	firstName = 999_999_999_999
	extension = ".json.gz"

	// A file is gzip whose header's comment is the CRC-32C of all that follows
	// it, since gzip's own checksum leaves some bits uncovered.
	fileHeader = "\x1f\x8b\x08\x10\x00\x00\x00\x00\x00\xff"
	headerSize = len(fileHeader) + 9

	maxInflated   = 2 << 30
	maxPartitions = 1 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	writers    = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	readers    = sync.Pool{New: func() any { return new(gzip.Reader) }}
)

// Key returns the key of an entry or a checkpoint.
func Key(folder string, seq int64) string {
	return fmt.Sprintf("%s%012d%s", folder, firstName-seq, extension)
}

// SeqOf reads what [Key] wrote.
func SeqOf(folder, key string) (seq int64, ok bool) {
	name, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(key, folder), extension), 10, 64)
	seq = firstName - name
	return seq, err == nil && seq > 0 && name >= 0 && Key(folder, seq) == key
}

func header(rest []byte) []byte {
	return fmt.Appendf([]byte(fileHeader), "%08x\x00", crc32.Checksum(rest, castagnoli))
}

func encode(e *Entry) ([]byte, error) {
	var out bytes.Buffer
	w := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	w.Reset(&out)
	w.Comment = "00000000"
	if err := errors.Join(json.NewEncoder(w).Encode(e), w.Close()); err != nil {
		return nil, err
	}
	data := out.Bytes()
	copy(data, header(data[headerSize:]))
	return data, nil
}

func decode(key string, seq int64, data []byte) (*Entry, error) {
	if len(data) < headerSize || !bytes.Equal(data[:headerSize], header(data[headerSize:])) {
		return nil, fmt.Errorf("%w: the checksum of %s does not match", ErrCorrupt, key)
	}
	e := new(Entry)
	r := readers.Get().(*gzip.Reader)
	defer readers.Put(r)
	err := r.Reset(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, maxInflated)).Decode(e)
	}
	if e.Version > Version {
		return nil, fmt.Errorf("%s has format version %d, and this program reads up to %d; use a newer Lifeboat", key, e.Version, Version)
	}
	if err == nil {
		err = e.check(seq)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return e, nil
}

// check refuses what applying or using an entry could not cope with.
func (e *Entry) check(seq int64) error {
	sound := e.Snapshot == nil || e.Snapshot.sound()
	if e.Share != nil {
		sound = sound && e.Run != nil && e.Share.sound()
	}
	if e.Summary != nil {
		sound = sound && e.Summary.sound()
	}
	if h := e.Reset; h != nil {
		sound = sound && h.sound() && h.Chains.whole()
		for _, s := range h.Snapshots {
			sound = sound && s != nil && s.sound()
		}
	}
	switch {
	case e.Seq != seq:
		return fmt.Errorf("it holds entry %d, not %d", e.Seq, seq)
	case !sound:
		return errors.New("it holds impossible values")
	}
	return nil
}

func (h *Head) sound() bool {
	for _, s := range h.Latest {
		if s == nil || !s.sound() || !s.whole() {
			return false
		}
	}
	for _, s := range h.Shares {
		if s == nil || !s.sound() || !s.whole() {
			return false
		}
	}
	return h.Tips.whole() && h.Runs.whole()
}

func (s *Share) sound() bool { return s.Shard >= 0 && s.Shard < s.Shards && s.Snapshot.sound() }

func (c *Contents) whole() bool {
	return c.Topics.whole() && c.Parts.whole() && c.Commits.whole() && c.ACLs.whole()
}

func (s *Snapshot) sound() bool {
	for _, t := range s.Topics {
		if t != nil && (t.Partitions < 0 || t.Partitions > maxPartitions) {
			return false
		}
	}
	return true
}

func (t Table[V]) whole() bool {
	for _, v := range t {
		if v == nil {
			return false
		}
	}
	return true
}
