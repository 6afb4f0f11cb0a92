package log

import (
	"errors"
	"sort"

	"lifeboat/internal/batch"
)

// OffsetForTime returns the first record at or after a timestamp, or -1 for both.
func (l *Log) OffsetForTime(timestamp int64) (offset, found int64, err error) {
	offset, found = -1, -1
	from, to, err := l.searchRange(timestamp)
	if err != nil {
		return offset, found, err
	}
	var decoder batch.Decoder
	err = l.Scan(from, to, func(b batch.Batch) error {
		if b.MaxTimestamp() < timestamp {
			return nil
		}
		return decoder.Each(b, func(r batch.Raw) error {
			if r.Timestamp < timestamp || r.Offset < from {
				return nil
			}
			offset, found = r.Offset, r.Timestamp
			return errStop
		})
	})
	if errors.Is(err, errStop) {
		err = nil
	}
	return offset, found, err
}

// searchRange uses the indexes to skip the records that are all earlier than a timestamp.
func (l *Log) searchRange(timestamp int64) (from, to int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range l.segments {
		if seg.MaxTime < timestamp || seg.Next <= l.visible.Start {
			continue
		}
		if err := seg.completeIndex(); err != nil {
			return 0, 0, err
		}
		blocks := seg.index.blocks
		from = seg.index.next
		if i := sort.Search(len(blocks), func(i int) bool { return blocks[i].maxTime >= timestamp }); i < len(blocks) {
			from = blocks[i].offset
		}
		return max(from, l.visible.Start), l.visible.End, nil
	}
	return 0, 0, nil
}

// Latest returns the first record with the highest timestamp, or -1 for both.
func (l *Log) Latest() (offset, timestamp int64, err error) {
	l.mu.Lock()
	timestamp = -1
	for _, seg := range l.segments {
		if seg.Next > l.visible.Start {
			timestamp = max(timestamp, seg.MaxTime)
		}
	}
	l.mu.Unlock()
	if offset, timestamp, err = l.OffsetForTime(timestamp); err != nil || offset >= 0 {
		return offset, timestamp, err
	}
	// The segments' highest timestamp belongs to a deleted or uncommitted record.
	w := l.Watermarks()
	var decoder batch.Decoder
	err = l.Scan(w.Start, w.End, func(b batch.Batch) error {
		if b.MaxTimestamp() <= timestamp {
			return nil
		}
		return decoder.Each(b, func(r batch.Raw) error {
			if r.Timestamp > timestamp && r.Offset >= w.Start {
				offset, timestamp = r.Offset, r.Timestamp
			}
			return nil
		})
	})
	return offset, timestamp, err
}
