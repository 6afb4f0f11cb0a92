package catalog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"lifeboat/backup/object"
	"lifeboat/internal/store"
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

	// pieceSize is how many objects a line of a history names.
	pieceSize = 1000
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

// A file is lines of JSON, so that a history is never held as text and a reader
// can stop early: an opening, then a head if it says so, then a reset's pieces.
type opening struct {
	*Entry
	Summary bool `json:"summary,omitempty"`
	Reset   bool `json:"reset,omitempty"`
}

// A piece is some more of a history. A long chain takes several.
type piece struct {
	Chain    *Chain               `json:"chain,omitempty"`
	Snapshot *Snapshot            `json:"snapshot,omitempty"`
	Trash    map[string]time.Time `json:"trash,omitempty"`
}

// A depth says how much of a file is decoded.
type depth int

const (
	entryOnly   depth = iota // neither Summary nor Reset
	withHead                 // Summary, or the head of Reset
	withHistory              // all of Reset, and no Summary
)

func header(rest []byte) []byte {
	return fmt.Appendf([]byte(fileHeader), "%08x\x00", crc32.Checksum(rest, castagnoli))
}

// encode returns a file that decode is sure to accept.
func encode(e *Entry) ([]byte, error) {
	if err := e.check(e.Seq); err != nil {
		return nil, fmt.Errorf("catalog entry %d cannot be written: %w", e.Seq, err)
	}
	w := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	data, m, err := compress(w, e)
	if err == nil && m.cost > allowance(len(data)) { // so repetitive that it would be taken for a bomb
		plain, _ := gzip.NewWriterLevel(nil, gzip.NoCompression) // the level is valid
		data, m, err = compress(plain, e)
	}
	if err == nil && (m.longest > maxLine || len(data) > store.MaxWhole) {
		err = fmt.Errorf("catalog entry %d would exceed %d MiB; prune, or spread the topics over several repositories", e.Seq, maxLine>>20)
	}
	return data, err
}

func compress(w *gzip.Writer, e *Entry) ([]byte, *meter, error) {
	var out bytes.Buffer
	m := new(meter)
	w.Reset(&out)
	w.Comment = "00000000"
	if err := errors.Join(writeLines(json.NewEncoder(io.MultiWriter(w, m)), e), w.Close()); err != nil {
		return nil, nil, err
	}
	data := out.Bytes()
	copy(data, header(data[headerSize:]))
	return data, m, nil
}

func writeLines(lines *json.Encoder, e *Entry) (err error) {
	write := func(line any) { err = cmp.Or(err, lines.Encode(line)) }
	write(opening{e, e.Summary != nil, e.Reset != nil})
	if e.Summary != nil {
		write(e.Summary)
	}
	h := e.Reset
	if h == nil {
		return err
	}
	write(&h.Head)
	for _, id := range slices.Sorted(maps.Keys(h.Chains)) {
		chain, rest := *h.Chains[id], h.Chains[id].Extents
		for first := true; first || len(rest) > 0; first = false {
			chain.Extents = rest[:min(len(rest), pieceSize)]
			write(piece{Chain: &chain})
			chain.Holes, rest = nil, rest[len(chain.Extents):]
		}
	}
	for _, s := range h.Snapshots {
		write(piece{Snapshot: s.unpacked()})
	}
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(h.Trash)), pieceSize) {
		trash := map[string]time.Time{}
		for _, key := range keys {
			trash[key] = h.Trash[key]
		}
		write(piece{Trash: trash})
	}
	return err
}

func decode(key string, seq int64, data []byte, d depth) (*Entry, error) {
	if len(data) < headerSize || !bytes.Equal(data[:headerSize], header(data[headerSize:])) {
		return nil, fmt.Errorf("%w: the checksum of %s does not match", ErrCorrupt, key)
	}
	r := readers.Get().(*gzip.Reader)
	defer readers.Put(r)
	e := new(Entry)
	err := readLines(r, data, e, d)
	if e.Version > Version {
		return nil, &object.NewerError{Name: key, Version: e.Version, Known: Version}
	}
	if err == nil {
		err = e.check(seq)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrCorrupt, key, err)
	}
	return e, nil
}

func readLines(r *gzip.Reader, data []byte, e *Entry, d depth) error {
	first := opening{Entry: e}
	lines, err := scan(r, data, 1)
	if err == nil {
		err = readLine(lines, &first)
	}
	if err != nil || e.Version > Version || d == entryOnly || !first.Reset && (!first.Summary || d == withHistory) {
		return err
	}
	count := 2
	if d == withHistory {
		count = math.MaxInt
	}
	if lines, err = scan(r, data, count); err != nil {
		return err
	}
	if lines.Scan(); !first.Reset {
		e.Summary = new(Head)
		return readLine(lines, e.Summary)
	}
	e.Reset = new(History)
	if err := readLine(lines, &e.Reset.Head); err != nil || d == withHead {
		return err
	}
	for lines.Scan() {
		var p piece
		if err := json.Unmarshal(lines.Bytes(), &p); err != nil {
			return err
		}
		e.Reset.take(&p)
	}
	return lines.Err()
}

func readLine(lines *bufio.Scanner, into any) error {
	if !lines.Scan() {
		return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
	}
	return json.Unmarshal(lines.Bytes(), into)
}

func (h *History) take(p *piece) {
	if c := p.Chain; c != nil && h.Chains[c.ID] == nil {
		h.Chains.then(Table[Chain]{c.ID: c})
	} else if c != nil {
		h.Chains[c.ID].Extents = append(h.Chains[c.ID].Extents, c.Extents...)
	}
	if p.Snapshot != nil {
		h.Snapshots = append(h.Snapshots, p.Snapshot.packed())
	}
	for key, since := range p.Trash {
		h.discard([]string{key}, since)
	}
}
