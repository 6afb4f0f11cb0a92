package kafka

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"strconv"
	"strings"

	"lifeboat/internal/batch"
)

// Before Kafka 2.8 a topic has no id to tell it from an earlier one of the same name. Its positions
// carry a witness instead. A cursor that resumes, or has failed, fetches the last batch again: one
// in its place that the cleaner cannot have made of it means another topic.
type witness struct {
	// last is the header of the last batch read, or nil if that was in an older format.
	last batch.Batch
	// latest is the highest timestamp in the log below the position, or MaxInt64 if some of that was not read.
	latest int64
}

// atLogStart stands for the witness of a position with nothing below it. A log's start only rises.
const atLogStart = "start"

func parseWitness(text string) witness {
	if text == atLogStart {
		return witness{latest: -1}
	}
	number, header, _ := strings.Cut(text, " ")
	latest, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return witness{latest: math.MaxInt64}
	}
	if last, _ := hex.DecodeString(header); len(last) == batch.HeaderSize {
		return witness{last, latest}
	}
	return witness{latest: latest}
}

func (w witness) String() string {
	return strconv.FormatInt(w.latest, 10) + " " + hex.EncodeToString(w.last)
}

// after returns the witness once b has been read.
func (w witness) after(b batch.Batch, converted bool) witness {
	next := witness{latest: max(w.latest, b.MaxTimestamp())}
	if !converted {
		next.last = bytes.Clone(b[:batch.HeaderSize])
	}
	return next
}

// cleanedInto reports whether compaction can have left b where the last batch was.
// It only takes records out, or marks when tombstones may go.
func (w witness) cleanedInto(b batch.Batch) bool {
	inside := b.BaseOffset() >= w.last.BaseOffset() && b.LastOffset() <= w.last.LastOffset()
	return b.Count() == 0 || inside && b.MaxTimestamp() <= w.last.MaxTimestamp() && (b.Count() < w.last.Count() || b.Has(batch.DeleteHorizon))
}

// markLogStart notes that the cursor has been placed at its log's start.
func (c *cursor) markLogStart() {
	if c.position.Cursor = ""; c.position.TopicID == noID {
		c.position.Cursor = atLogStart
	}
}

// doubt has the position's witness fetched again, if it has one.
func (c *cursor) doubt() {
	c.doubted, c.probe = c.position.Cursor != "" && parseWitness(c.position.Cursor).last != nil, c.position.Offset-1
}

// fetchOffset is where the cursor's next fetch starts.
func (c *cursor) fetchOffset() int64 {
	if c.doubted {
		return c.probe
	}
	return c.position.Offset
}

// contradicts reports whether fetched records show that a doubted position is from another topic.
// If the cleaner has taken the witness whole, the doubt stays and moves on to the log's first batch.
func (c *cursor) contradicts(records []byte, logStart int64) bool {
	if !c.doubted || len(records) == 0 {
		return false
	}
	c.doubted = false
	w, b := parseWitness(c.position.Cursor), batch.Batch(records)
	if _, _, err := batch.Next(records); errors.Is(err, batch.ErrLegacy) || len(records) < batch.HeaderSize {
		return false
	}
	switch {
	case c.probe < c.position.Offset-1:
		return b.BaseOffset() < c.position.Offset && b.MaxTimestamp() > w.latest
	case bytes.HasPrefix(b, w.last):
		return false
	case c.neverCleaned:
		return true
	case b.BaseOffset() <= w.last.LastOffset():
		return !w.cleanedInto(b)
	}
	c.doubted, c.probe = logStart >= 0 && logStart < c.probe, logStart
	return false
}
