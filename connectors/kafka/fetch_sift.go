package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/batch"
)

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// A piece is a run of wanted batches, and the position after it.
type piece struct {
	data    []byte
	next    int64
	epoch   int32
	witness string
}

// A sifter reduces fetched bytes to the committed records from one offset up to another.
type sifter struct {
	decoder *batch.Decoder
	next    int64 // the first offset not yet accounted for
	stop    int64
	epoch   int32
	// witness, if set, is kept up with the position and given with each piece.
	witness *witness

	aborts   []abortedTransaction // not yet begun, in order
	aborting map[int64]bool       // producers inside an aborted transaction

	pieces []piece
	// run is the wanted batches since the last piece, moved together in place.
	run []byte
	// holes is set when compaction has removed anything from the range.
	holes bool
}

// sift consumes data, which may end inside a batch. If the position moves at
// all, there is at least one piece and the last holds the new position.
func (s *sifter) sift(data []byte, aborts []abortedTransaction) error {
	slices.SortFunc(aborts, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	s.aborts = aborts
	cutAt := s.next
	for s.next < s.stop {
		b, rest, err := batch.Next(data)
		place := data[:0]
		if errors.Is(err, batch.ErrLegacy) {
			b, rest, err = convertLegacy(data)
			place = nil
		}
		if errors.Is(err, batch.ErrIncomplete) {
			break
		} else if err != nil {
			return err
		}
		if err := s.take(b, place); err != nil {
			return err
		}
		data = rest
	}
	if len(s.pieces) > 0 {
		cutAt = s.pieces[len(s.pieces)-1].next
	}
	if s.next > cutAt {
		s.cut(s.run)
	}
	return nil
}

// take accounts for one batch. place is where it lies in the fetched bytes, if it does.
func (s *sifter) take(b batch.Batch, place []byte) error {
	if err := b.Verify(); err != nil {
		return err
	}
	wanted, err := s.committedData(b)
	first, last := b.BaseOffset(), b.LastOffset()
	if err != nil || last < s.next {
		return err
	}
	// The run may be moved over the batch, so its header is read first.
	header, converted := [batch.HeaderSize]byte(b), place == nil
	s.holes = s.holes || first > s.next || (first < s.stop && !b.Dense())
	switch {
	case first >= s.stop:
		// An earlier epoch may end below stop, which would later look like a truncation.
		s.pass(header[:], converted)
		return nil
	case !wanted:
	case place == nil || first < s.next || last >= s.stop:
		trimmed, err := s.decoder.Filter(nil, b, func(r batch.Raw) bool { return r.Offset >= s.next && r.Offset < s.stop })
		if err != nil {
			return err
		}
		if len(s.run) > 0 {
			s.cut(s.run)
		}
		s.pass(header[:], converted)
		s.cut(trimmed)
		return nil
	case s.run == nil:
		s.run = place[:len(b)]
	case cap(s.run)-len(s.run) == cap(place): // nothing was dropped since the run began
		s.run = s.run[:len(s.run)+len(b)]
	default:
		s.run = append(s.run, b...)
	}
	s.pass(header[:], converted)
	return nil
}

// pass moves the position over a batch.
func (s *sifter) pass(b batch.Batch, converted bool) {
	if s.next, s.epoch = min(b.LastOffset()+1, s.stop), b.LeaderEpoch(); s.witness != nil {
		*s.witness = s.witness.after(b, converted)
	}
}

func (s *sifter) cut(data []byte) {
	p := piece{data: slices.Clip(data), next: s.next, epoch: s.epoch}
	if s.witness != nil {
		p.witness = s.witness.String()
	}
	s.pieces, s.run = append(s.pieces, p), nil
}

// committedData follows transactions as a read_committed consumer does, and
// reports whether it would see the batch's records.
func (s *sifter) committedData(b batch.Batch) (bool, error) {
	for len(s.aborts) > 0 && s.aborts[0].FirstOffset <= b.LastOffset() {
		if s.aborting == nil {
			s.aborting = map[int64]bool{}
		}
		s.aborting[s.aborts[0].ProducerID], s.aborts = true, s.aborts[1:]
	}
	if !b.Has(batch.Transactional) || !s.aborting[b.ProducerID()] {
		return !b.Has(batch.Control) && b.Count() > 0, nil
	}
	if b.Has(batch.Control) {
		_, abort, err := s.decoder.Marker(b)
		if abort {
			delete(s.aborting, b.ProducerID())
		}
		return false, err
	}
	return false, nil
}
