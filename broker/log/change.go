package log

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kbin"
)

// change is one atomic step of one log, as the journal holds it.
type change struct {
	name       Name
	time       int64
	start, end int64 // of the log, afterwards
	// Where its batches lie, if size is above 0.
	segmentID, segmentBase, pos, size int64
	claim                             *claim // replaces the log's, unless nil
	rebase                            *rebase
}

func (c *change) numbers() [7]*int64 {
	return [...]*int64{&c.time, &c.start, &c.end, &c.segmentID, &c.segmentBase, &c.pos, &c.size}
}

func (c *change) appendTo(dst []byte) []byte {
	dst = kbin.AppendVarintString(dst, c.name.Folder)
	dst = kbin.AppendVarint(dst, c.name.Partition)
	for _, n := range c.numbers() {
		dst = kbin.AppendVarlong(dst, *n)
	}
	var rebase []byte
	if c.rebase != nil {
		rebase, _ = json.Marshal(c.rebase) // numbers, and lists and maps of them, cannot fail
	}
	dst = kbin.AppendBool(kbin.AppendVarintBytes(dst, rebase), c.claim != nil)
	if c.claim == nil {
		return dst
	}
	dst = kbin.AppendVarintString(dst, c.claim.Owner)
	dst = kbin.AppendVarlong(dst, c.claim.Epoch)
	dst = kbin.AppendUuid(dst, c.claim.Source)
	dst = kbin.AppendBool(dst, c.claim.Released)
	return kbin.AppendVarintBytes(dst, c.claim.Checkpoint)
}

func readChange(in *kbin.Reader) (c change, err error) {
	c.name = Name{in.VarintString(), in.Varint()}
	for _, n := range c.numbers() {
		*n = in.Varlong()
	}
	if rebase := in.VarintBytes(); rebase != nil {
		err = json.Unmarshal(rebase, &c.rebase)
	}
	if in.Bool() {
		c.claim = &claim{in.VarintString(), in.Varlong(), in.Uuid(), in.Bool(), bytes.Clone(in.VarintBytes())}
	}
	return c, err
}

// frame is one commit in the journal: the salt, a CRC of all that follows it,
// the body's length, the number of its first change, the count of changes, and
// the body. The body is the changes, then copies of segment bytes, each as a
// file name, a position and the bytes.
type frame struct {
	first uint64
	count uint32
	body  []byte
}

const frameHeaderSize = 28

// salt is drawn at each start. It marks frames, and tells them from those of
// earlier runs and from anything that a client could put into a record.
type salt [8]byte

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sealFrame fills in the header that buf begins with.
func sealFrame(buf []byte, mark salt, first uint64, count int) {
	copy(buf, mark[:])
	binary.BigEndian.PutUint32(buf[12:], uint32(len(buf)-frameHeaderSize))
	binary.BigEndian.PutUint64(buf[16:], first)
	binary.BigEndian.PutUint32(buf[24:], uint32(count))
	binary.BigEndian.PutUint32(buf[8:], crc32.Checksum(buf[12:], castagnoli))
}

// findFrames returns every intact frame in a journal file.
func findFrames(data []byte, mark salt) []frame {
	var frames []frame
	for {
		at := bytes.Index(data, mark[:])
		if at < 0 || len(data)-at < frameHeaderSize {
			return frames
		}
		data = data[at:]
		end := frameHeaderSize + int(binary.BigEndian.Uint32(data[12:]))
		if end > len(data) || crc32.Checksum(data[12:end], castagnoli) != binary.BigEndian.Uint32(data[8:]) {
			data = data[1:]
			continue
		}
		frames = append(frames, frame{binary.BigEndian.Uint64(data[16:]), binary.BigEndian.Uint32(data[24:]), data[frameHeaderSize:end]})
		data = data[end:]
	}
}
