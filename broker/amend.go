package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"strconv"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/log"
	"lifeboat/broker/quorum"
	"lifeboat/broker/table"
)

// singleNode is the id of a broker that is not part of a larger cluster.
const singleNode = 1

// newID returns a random id whose text form Kafka's tools will not take for an option.
func newID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // never fails
	id[0] &= 0x7f
	return id
}

// founding returns the first commands of a cluster.
func founding(factor, minISR int) []cluster.Command {
	id := newID()
	return []cluster.Command{
		{Identity: &cluster.Identity{ID: base64.RawURLEncoding.EncodeToString(id[:]), MinISR: minISR}},
		{Topic: &cluster.Topic{Name: cluster.StateTopic, ID: newID(), Partitions: 1, Factor: factor, Configs: map[string]string{
			"cleanup.policy": "compact", "segment.bytes": strconv.FormatInt(table.Policy.SegmentBytes, 10),
			"delete.retention.ms": "60000", "min.compaction.lag.ms": "0", "min.cleanable.dirty.ratio": "0.5",
		}}},
	}
}

// loadAlone returns the metadata that the folder holds as a single node.
func (b *Broker) loadAlone() (*cluster.State, error) {
	// A new epoch after a loss is how clients learn that the log was truncated.
	epoch := b.store.History().Losses
	b.metadataTable = table.Table{Log: b.store.Log(log.Name{Folder: "__cluster_metadata"}), LeaderEpoch: epoch}
	b.metadataTable.Log.Lead(epoch, nil)
	b.metadataTable.Log.Acknowledge(log.Alone, false)
	if err := b.store.Commit(); err != nil {
		return nil, err
	}
	commands, err := table.Load[cluster.Command](b.metadataTable)
	state := &cluster.State{Nodes: map[int32]cluster.Node{singleNode: {ID: singleNode, Status: cluster.Live}}, FirstEpoch: epoch}
	return state.Apply(commands...), err
}

func (b *Broker) startAlone(state *cluster.State) error {
	if state.Identity.ID == "" {
		commands := founding(1, 1)
		if err := b.record(commands); err != nil {
			return err
		}
		state = state.Apply(commands...)
	}
	b.advance(state)
	if err := b.store.Commit(); err != nil {
		return err
	}
	return b.takeSeat()
}

func (b *Broker) record(commands []cluster.Command) error {
	entries := make([]table.Entry, len(commands))
	for i, c := range commands {
		if entries[i].Key = c.Key(); !c.Delete {
			entries[i].Value = c
		}
	}
	_, err := b.metadataTable.Put(entries...)
	return err
}

// amend stores the commands that plan returns and puts them into effect. plan
// runs again if another node changed the metadata meanwhile.
func (b *Broker) amend(plan func() []cluster.Command) error {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	b.admin.Lock()
	defer b.admin.Unlock()
	for {
		version := b.metadata().Version
		commands := plan()
		if len(commands) == 0 {
			return nil
		}
		if b.quorum == nil {
			return b.amendAlone(commands)
		}
		if err := b.quorum.Propose(ctx, version, commands...); !errors.Is(err, quorum.ErrOvertaken) {
			return err
		}
	}
}

// amendAlone applies the commands even if their commit fails, since they stay queued in the store.
func (b *Broker) amendAlone(commands []cluster.Command) error {
	if err := b.record(commands); err != nil {
		return err
	}
	err := b.store.Commit()
	b.advance(b.metadata().Apply(commands...))
	return cmp.Or(err, b.store.Commit())
}

// planned is the outcome for one item of an admin request, before it is stored.
type planned struct {
	commands []cluster.Command
	err      error
}

// change plans each of n items and stores the commands of all that passed as
// one step. It returns each item's error. Planning may start over at item 0.
func (s *session) change(n int, validateOnly bool, plan func(i int) planned) []error {
	errs := make([]error, n)
	err := s.amend(func() (commands []cluster.Command) {
		for i := range n {
			p := plan(i)
			if errs[i] = p.err; p.err == nil && s.supplied != nil {
				errs[i] = errReadOnly
			} else if p.err == nil && !validateOnly {
				commands = append(commands, p.commands...)
			}
		}
		return commands
	})
	for i := range errs {
		errs[i] = cmp.Or(errs[i], err)
	}
	return errs
}
