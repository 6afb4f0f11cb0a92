package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

var errNoInventory = errors.New("the backup sink needs a source that lists its topics, such as kafka")

// A run is a backup from one Open until it ends or fails.
type run struct {
	repo   *Repository
	env    *connectors.Env
	log    *catalog.Log
	claim  catalog.Run
	packer *packer
	// madeSnapshot is set if the last commit held one.
	madeSnapshot bool

	mu         sync.Mutex
	inventory  *connectors.Inventory
	earlier    *connectors.Inventory // the one before, unless a snapshot has been made of a later one
	partitions map[connectors.Partition]*partition
	chains     int
	// When a topic goes or a partition starts afresh, what was read of it since
	// the last commit gets a snapshot of its own, from the inventory before.
	before   *connectors.Inventory
	replaced []*partition
}

// prepare takes in an inventory, and returns where each partition goes on.
func (r *run) prepare(inv *connectors.Inventory) connectors.Positions {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.before == nil && r.inventory != nil && losesTopic(r.inventory, inv) {
		r.before = r.inventory
	}
	r.earlier, r.inventory = r.inventory, inv
	positions := connectors.Positions{}
	for i := range inv.Topics {
		topic := &inv.Topics[i]
		brief := briefTopic(topic)
		for index, span := range topic.Partitions {
			id := connectors.Partition{Topic: topic.Name, Index: int32(index)}
			p := r.partitions[id]
			if p == nil && (span.Unavailable || !r.env.Shard.Owns(id)) {
				continue
			} else if p == nil {
				p = r.resume(id, topic, span)
				r.partitions[id] = p
			}
			positions[id] = p.survey(brief, span, inv.Time)
		}
	}
	return positions
}

func findTopic(inv *connectors.Inventory, name string) *connectors.Topic {
	i, found := slices.BinarySearchFunc(inv.Topics, name, func(t connectors.Topic, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		return nil
	}
	return &inv.Topics[i]
}

func losesTopic(old, next *connectors.Inventory) bool {
	return slices.ContainsFunc(old.Topics, func(was connectors.Topic) bool {
		now := findTopic(next, was.Name)
		return now == nil || now.ID != was.ID
	})
}

// resume continues the partition's newest chain, unless there is a reason to read it afresh.
func (r *run) resume(id connectors.Partition, topic *connectors.Topic, span connectors.Span) *partition {
	stream := catalog.Stream{Cluster: r.inventory.ClusterID, Partition: id}
	if r.env.Transform != "" {
		stream.Transform = r.env.Pipeline + ":" + r.env.Transform
	}
	switch tip := r.log.Tips[stream.Key()]; {
	case tip == nil:
	case tip.TopicID != topic.ID && tip.TopicID != connectors.TopicID{}:
		r.noteAfresh(id, connectors.Break{Kind: connectors.Recreated})
	case tip.DamagedBelow > span.Start:
		r.env.Report.Addf(connectors.Note, "%s: read afresh, because verify found its backup damaged", id)
	case tip.Floor > span.Start:
		r.env.Log.Info("reading a partition afresh, as it starts before what prune has left", "partition", id.String())
	case topic.Compacted() && outgrown(tip):
		r.env.Log.Info("reading a compacted partition afresh, as its backup has outgrown it", "partition", id.String())
		if tip.Next.Offset < span.Start { // which the source, starting afresh, cannot know
			p := r.newChain(stream, topic.ID)
			p.newGaps = []catalog.Range{{From: tip.Next.Offset, To: span.Start}}
			return p
		}
	default:
		return continueChain(tip, r.log.Resume(tip))
	}
	return r.newChain(stream, topic.ID)
}

// outgrown reports whether a compacted partition's chain is mostly values that
// have been replaced, going by what the partition held when the chain began.
func outgrown(tip *catalog.Tip) bool { return tip.Full && tip.Bytes > 4*tip.FirstBytes+64<<20 }

// renewal asks a continuous backup to start again if it should read a partition
// afresh, since a partition that is being read keeps its position.
func (r *run) renewal() error {
	for i := range r.inventory.Topics {
		topic := &r.inventory.Topics[i]
		for index, span := range topic.Partitions {
			p := r.partitions[connectors.Partition{Topic: topic.Name, Index: int32(index)}]
			if p == nil || span.Unavailable {
				continue
			}
			tip := r.log.Tip(p.origin.Key(), p.origin.ID)
			if tip != nil && (tip.DamagedBelow > span.Start || topic.Compacted() && outgrown(tip)) {
				return connectors.Retriable(fmt.Errorf("the backup of %s is damaged or outgrown, and will be read afresh", tip.Partition))
			}
		}
	}
	return nil
}

func (r *run) newChain(stream catalog.Stream, topic connectors.TopicID) *partition {
	r.chains++
	id := fmt.Sprintf("%d.%d", r.claim.Epoch, r.chains)
	return &partition{origin: catalog.Origin{ID: id, Stream: stream, TopicID: topic, Begun: time.Now().UTC()}}
}

func (r *run) noteAfresh(id connectors.Partition, b connectors.Break) {
	switch b.Kind {
	case connectors.Recreated:
		r.env.Report.Addf(connectors.Note, "%s: %s; earlier snapshots hold the old topic", id.Topic, b)
	case connectors.MissedTombstones:
		r.env.Report.Addf(connectors.Note, "%s: read afresh, because compaction may have removed deletions since the last backup", id.Topic)
	default:
		r.env.Report.Addf(connectors.Note, "%s: %s; it was read afresh, and earlier snapshots hold what was lost", id, b)
	}
}

func (r *run) reportGap(id connectors.Partition, gap catalog.Range) {
	r.env.Report.Addf(connectors.Missing, "%s: %s", id, connectors.Break{Kind: connectors.Gap, From: gap.From, To: gap.To})
}

func (r *run) write(ctx context.Context, c *connectors.Chunk) error {
	p, err := r.route(c)
	if err != nil {
		return err
	}
	if err := r.packer.add(ctx, p, c, r.env.Once); err != nil {
		return err
	}
	return r.packer.relieve(ctx, r.all)
}

// route returns the chain that a chunk belongs to, which a break may begin.
func (r *run) route(c *connectors.Chunk) (*partition, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.partitions[c.Partition]
	switch {
	case old == nil:
		return nil, errNoInventory
	case c.Break == nil:
		return old, nil
	case c.Break.Kind == connectors.Gap:
		r.reportGap(c.Partition, catalog.Range{From: c.Break.From, To: c.Break.To})
		return old, nil
	}
	r.noteAfresh(c.Partition, *c.Break)
	p := r.newChain(old.origin.Stream, c.Next.TopicID)
	p.start = c.Break.To
	if t := findTopic(r.inventory, c.Partition.Topic); t != nil && int(c.Partition.Index) < len(t.Partitions) {
		p.survey(briefTopic(t), t.Partitions[c.Partition.Index], r.inventory.Time)
	}
	r.partitions[c.Partition], r.replaced = p, append(r.replaced, old)
	if r.before == nil {
		r.before = r.inventory
	}
	return p, nil
}

// all returns every chain that may hold uncommitted data.
func (r *run) all() []*partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := append(make([]*partition, 0, len(r.replaced)+len(r.partitions)), r.replaced...)
	for _, p := range r.partitions {
		all = append(all, p)
	}
	return all
}

// abandon drops whatever is not committed.
func (r *run) abandon() { r.packer.stop(r.all()) }
