package replica

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/broker/log"
	"lifeboat/internal/batch"
	"lifeboat/internal/standby"
)

// model is the clients of a simulation and what they have been promised.
type model struct {
	values   int
	promised [2]map[int64]string // what was acknowledged or read, by offset
	end      [2]int64
	waiting  []func() (done bool)

	// An idempotent producer sends its batch until it is acknowledged.
	sequence int32
	unacked  batch.Batch
	// A transactional one counts its transactions, and aborts the odd ones.
	serial int32
}

const idempotent, transactional = 1, 2

func (s *simulation) newBatch(offset int64, text string) batch.Batch {
	s.values++
	var builder batch.Builder
	builder.Add(&batch.Record{Offset: offset, Timestamp: s.now.UnixMilli(), Value: fmt.Appendf(nil, "%s %d", text, s.values)})
	return builder.Finish(nil, batch.None)
}

func valueOf(b batch.Batch) string { return string(b.Body()) }

func (s *simulation) promise(partition int32, offset int64, value string) {
	if s.promised[partition] == nil {
		s.promised[partition] = map[int64]string{}
	}
	earlier, known := s.promised[partition][offset]
	require(!known || earlier == value, "offset %d of partition %d was %q and is now %q", offset, partition, earlier, value)
	s.promised[partition][offset], s.end[partition] = value, max(s.end[partition], offset+1)
}

func (s *simulation) onAcknowledged(receipt log.Receipt, then func()) {
	s.waiting = append(s.waiting, func() bool {
		open, err := receipt.Outcome()
		if open == nil && err == nil {
			then()
		}
		return open == nil
	})
}

func (s *simulation) collectAcknowledgements() {
	s.waiting = slices.DeleteFunc(s.waiting, func(done func() bool) bool { return done() })
}

func (s *simulation) terms(r *Replica) log.Write {
	return log.Write{Policy: &policy, LeaderEpoch: r.placement.LeaderEpoch, Now: s.now, Relaxed: s.random.IntN(3) == 0}
}

func (s *simulation) produce(r *Replica) {
	switch s.random.IntN(5) {
	case 0:
		s.serial++
		_, _ = r.Log.Mark(transactional, int16(s.serial), s.serial, s.serial%2 == 0, s.terms(r))
	case 1:
		b := s.newBatch(0, "in a transaction")
		b.SetProducer(transactional, int16(s.serial), 0)
		b.SetAttributes(batch.Transactional)
		b.Seal()
		_, _ = r.Log.Append(b, s.terms(r), r.Log.Transaction(transactional, int16(s.serial)))
	default:
		s.produceIdempotently(r)
	}
}

func (s *simulation) produceIdempotently(r *Replica) {
	if s.unacked == nil {
		s.unacked = s.newBatch(0, "idempotent")
		s.unacked.SetProducer(idempotent, 0, s.sequence)
		s.unacked.Seal()
	}
	b, sequence := slices.Clone(s.unacked), s.sequence
	at, err := r.Log.Append(b, s.terms(r), log.Transaction{})
	current := r.placement.LeaderEpoch == s.state().Placements["t"][produced].LeaderEpoch
	require(!current || !errors.Is(err, kerr.OutOfOrderSequenceNumber), "the leader has forgotten an acknowledged sequence number: %v", err)
	if err == nil {
		s.onAcknowledged(at.Receipt, func() {
			if s.promise(produced, at.Offset, valueOf(b)); s.sequence == sequence {
				s.sequence, s.unacked = sequence+1, nil
			}
		})
	}
}

// restore appends at original offsets, with gaps, and with the new end as its checkpoint.
func (s *simulation) restore(r *Replica) {
	terms := s.terms(r)
	state, _, err := r.Log.Standby(standby.Claim, "owner", &standby.RequestPartition{}, terms)
	if err != nil {
		require(errors.Is(err, kerr.NotEnoughReplicas), "claim: %v", err)
		return
	}
	require(state.End == 0 && len(state.Checkpoint) == 0 || string(state.Checkpoint) == fmt.Sprint(state.End),
		"an append was split: the end is %d and the checkpoint %s", state.End, state.Checkpoint)
	p := standby.RequestPartition{Epoch: state.Epoch, ExpectedEnd: state.End, NewEnd: state.End}
	for range s.random.IntN(4) {
		offset := p.NewEnd + s.random.Int64N(2)
		p.Batches, p.NewEnd = append(p.Batches, s.newBatch(offset, "restored")), offset+1
	}
	p.NewEnd += s.random.Int64N(2)
	p.Checkpoint = fmt.Append(nil, p.NewEnd)
	_, receipt, err := r.Log.Standby(standby.Append, "", &p, terms)
	succeed(err)
	s.onAcknowledged(receipt, func() {
		for _, b := range p.Batches {
			s.promise(restored, batch.Batch(b).BaseOffset(), valueOf(b))
		}
	})
}

// observe reads what a replica shows, which is then promised.
func (s *simulation) observe(r *Replica) {
	w, index := r.Log.Watermarks(), r.ID.Index
	if r.Log.Settled() && r.placement.LeaderEpoch == s.state().Placements["t"][index].LeaderEpoch {
		require(w.End >= s.end[index], "the leader of partition %d ends at %d, below the promised %d", index, w.End, s.end[index])
	}
	var aborted []log.Aborted
	next, open := int32(0), int64(-1)
	succeed(r.Log.Scan(0, w.End, func(b batch.Batch) error {
		switch {
		case b.Count() == 0:
			return nil
		case b.ProducerID() == idempotent:
			require(b.BaseSequence() == next, "sequence number %d stands where %d is due", b.BaseSequence(), next)
			next++
		case b.Has(batch.Control):
			if open >= 0 && b.ProducerEpoch()%2 == 1 {
				aborted = append(aborted, log.Aborted{First: open, Last: b.BaseOffset()})
			}
			open = -1
		case b.Has(batch.Transactional) && open < 0:
			open = b.BaseOffset()
		}
		s.promise(index, b.BaseOffset(), valueOf(b))
		return nil
	}))
	require(open < 0 && w.Stable == w.End || w.Stable == open, "the last stable offset is %d of %d, with a transaction open from %d", w.Stable, w.End, open)
	for i := 0; r.leads() && i < len(aborted); i++ {
		records, err := r.Log.Read(log.Query{Offset: aborted[i].First, AtLeast1: true, Committed: true})
		records.Release()
		require(err == nil && len(records.Aborted) > 0 && records.Aborted[0].First == aborted[i].First, "the abort %+v is not told: %+v, %v", aborted[i], records.Aborted, err)
	}
}

func (s *simulation) checkComplete(r *Replica) {
	held := 0
	succeed(r.Log.Scan(0, r.Log.Watermarks().End, func(b batch.Batch) error {
		held += int(b.Count())
		return nil
	}))
	require(held == len(s.promised[r.ID.Index]), "node %d holds %d of the %d records promised in partition %d", r.node, held, len(s.promised[r.ID.Index]), r.ID.Index)
}

const steps = 600

func TestReplicationKeepsItsPromises(t *testing.T) {
	t.Parallel()
	seeds, records, epochs := uint64(500), 0, 0
	if os.Getenv("LIFEBOAT_LONG") != "" {
		seeds = 5000
	}
	for seed := range seeds {
		s := newSimulation(seed, "")
		if found := s.run(steps); found != "" {
			t.Fatalf("seed %d: %s", seed, found)
		}
		records, epochs = records+len(s.promised[0])+len(s.promised[1]), epochs+int(s.state().Placements["t"][0].LeaderEpoch)
	}
	if t.Logf("%d seeds, %d records, %d changes of leader", seeds, records, epochs); records < 10*int(seeds) || epochs < 2*int(seeds) {
		t.Fatal("the simulation does too little to prove anything")
	}
}

func TestTheSimulationCatchesPlantedBugs(t *testing.T) {
	t.Parallel()
	for _, bug := range []string{"reports before it commits", "trusts reports from before a restart"} {
		var found violation
		seed := uint64(0)
		for ; found == "" && seed < 5000; seed++ {
			found = newSimulation(seed, bug).run(steps)
		}
		if t.Logf("a node that %s: seed %d: %s", bug, seed-1, found); found == "" {
			t.Error("it was not caught")
		}
	}
}
