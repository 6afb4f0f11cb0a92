package log

import (
	"encoding/binary"
	"sort"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/refusal"
	"lifeboat/internal/batch"
)

// producer is what a log remembers of an idempotent producer.
type producer struct {
	Epoch  int16
	Seen   int64 // by the broker's clock, so that old timestamps do not expire it
	Ended  int32 // the serial number of the last transaction that a marker ended
	Count  int
	Recent [5]sent // the latest first; Kafka's clients keep at most five in flight
}

type sent struct {
	First, Last     int32 // sequence numbers
	Offset, MaxTime int64
}

// Aborted is an aborted transaction, from its first record to its marker.
type Aborted struct {
	ProducerID  int64
	First, Last int64
	Stable      int64 // no transaction that ends later began below this
}

func lastSequence(b batch.Batch) int32 {
	return batch.AddSequence(b.BaseSequence(), int32(b.LastOffset()-b.BaseOffset()))
}

// checkSequence decides whether a batch is next, a repeat of a recent one, or refused.
func (s *state) checkSequence(b batch.Batch, fromZero bool) (earlier sent, repeated bool, err error) {
	if b.ProducerID() < 0 {
		return sent{}, false, nil
	}
	p, known := s.Producers[b.ProducerID()]
	var want int32
	switch {
	case !known && !fromZero:
		want = b.BaseSequence()
	case known && b.ProducerEpoch() < p.Epoch:
		return sent{}, false, refusal.New(kerr.InvalidProducerEpoch, "producer epoch %d was replaced by %d", b.ProducerEpoch(), p.Epoch)
	case b.ProducerEpoch() == p.Epoch && p.Count > 0:
		for _, r := range p.Recent[:p.Count] {
			if r.First == b.BaseSequence() && r.Last == lastSequence(b) {
				return r, true, nil
			}
		}
		want = batch.AddSequence(p.Recent[0].Last, 1)
	}
	if b.BaseSequence() != want {
		return sent{}, false, refusal.New(kerr.OutOfOrderSequenceNumber, "got sequence number %d where %d is next", b.BaseSequence(), want)
	}
	if _, open := s.Open[b.ProducerID()]; open && !b.Has(batch.Transactional) {
		return sent{}, false, refusal.New(kerr.InvalidTxnState, "the producer has a transaction open, and this batch is not part of it")
	}
	return sent{}, false, nil
}

// observe updates producers and transactions for an appended batch.
func (s *state) observe(b batch.Batch, now int64) {
	id := b.ProducerID()
	if id < 0 {
		return
	}
	if s.Producers == nil {
		s.Producers = map[int64]producer{}
	}
	p := s.Producers[id]
	if b.ProducerEpoch() > p.Epoch {
		p = producer{Epoch: b.ProducerEpoch(), Ended: p.Ended}
	}
	p.Seen = now
	if b.Has(batch.Control) {
		p.Ended = markerSerial(b)
		s.endTransaction(b)
	} else {
		copy(p.Recent[1:], p.Recent[:])
		p.Recent[0], p.Count = sent{b.BaseSequence(), lastSequence(b), b.BaseOffset(), b.MaxTimestamp()}, min(p.Count+1, len(p.Recent))
		if _, open := s.Open[id]; !open && b.Has(batch.Transactional) {
			if s.Open == nil {
				s.Open = map[int64]int64{}
			}
			s.Open[id] = b.BaseOffset()
		}
	}
	s.Producers[id] = p
}

// markerSerial reads the field that Kafka uses for its coordinator's epoch. It
// ends the marker's value, and only a count of no headers follows.
func markerSerial(marker batch.Batch) int32 {
	return int32(binary.BigEndian.Uint32(marker[len(marker)-5:]))
}

func (s *state) endTransaction(marker batch.Batch) {
	first, open := s.Open[marker.ProducerID()]
	delete(s.Open, marker.ProducerID())
	var decoder batch.Decoder
	if commit, _, _ := decoder.Marker(marker); open && !commit { // the broker made the marker, so it parses
		s.End = marker.LastOffset() + 1
		s.Aborted = append(s.Aborted, Aborted{marker.ProducerID(), first, marker.BaseOffset(), s.stable()})
	}
}

func (s *state) stable() int64 {
	stable := s.End
	for _, first := range s.Open {
		stable = min(stable, first)
	}
	return max(stable, s.Start)
}

// abortedWithin returns the aborted transactions that overlap [from, to).
func (s *state) abortedWithin(from, to int64) []Aborted {
	var found []Aborted
	for _, a := range s.abortedFrom(from) {
		if a.First < to {
			found = append(found, a)
		}
		if a.Stable >= to {
			break
		}
	}
	return found
}

func (s *state) abortedFrom(offset int64) []Aborted {
	return s.Aborted[sort.Search(len(s.Aborted), func(i int) bool { return s.Aborted[i].Last >= offset }):]
}

// Producer describes an idempotent producer's standing in a log.
type Producer struct {
	ID           int64
	Epoch        int16
	LastSequence int32 // -1 if it has written nothing in this epoch
	LastTime     int64
	OpenSince    int64 // the first offset of its open transaction, or -1
}

// Producers returns those that the log remembers.
func (l *Log) Producers() []Producer {
	l.mu.Lock()
	defer l.mu.Unlock()
	var all []Producer
	for id, p := range l.state.Producers {
		one := Producer{id, p.Epoch, -1, p.Seen, -1}
		if p.Count > 0 {
			one.LastSequence = p.Recent[0].Last
		}
		if first, open := l.state.Open[id]; open {
			one.OpenSince = first
		}
		all = append(all, one)
	}
	return all
}
