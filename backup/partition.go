package backup

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
)

// A partition is one chain as a run is writing it.
type partition struct {
	origin catalog.Origin

	// mu guards what is known of the source. It is never held while waiting.
	mu       sync.Mutex
	topic    *catalog.Topic
	start    int64 // the source's first offset
	goal     int64 // the source's end when it was first surveyed for this chain
	end      int64 // and when it last was
	surveyed time.Time
	empty    connectors.Position // where to go on if the partition turns out to have nothing to read
	next     connectors.Position
	oldGaps  []catalog.Range
	newGaps  []catalog.Range

	// What the catalog has from this run, which only a flush touches.
	begun     bool
	committed int64
	full      bool

	// queue guards the way into the partition's line of jobs.
	queue  sync.Mutex
	staged *connectors.Buffer // small chunks that wait for more
	last   chan struct{}      // closed when the last job is done
	held   atomic.Int64       // memory in staged and open

	// The job at the head of the line owns these.
	open    *object.Writer
	dataEnd int64
	openEnd int64
	sealed  []*catalog.Extent
}

func continueChain(tip *catalog.Tip, next connectors.Position) *partition {
	return &partition{
		origin: tip.Origin, next: next, oldGaps: tip.Gaps,
		begun: true, committed: next.Offset, full: tip.Full, dataEnd: tip.DataEnd,
	}
}

// survey notes what the source holds now, and returns where reading goes on.
func (p *partition) survey(topic *catalog.Topic, span connectors.Span, now time.Time) connectors.Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	if span.Unavailable || !p.belongsTo(topic.ID) {
		return p.next
	}
	if p.surveyed.IsZero() {
		p.goal = span.End
	}
	p.surveyed, p.topic, p.start, p.end = now, topic, max(p.start, span.Start), span.End
	if span.Start == span.End && !p.empty.Started {
		// Without a position, records that come and expire before the next run would go unnoticed.
		p.empty = connectors.Position{Started: true, Offset: span.End, TopicID: topic.ID, LeaderEpoch: -1, CaughtUp: now}
	}
	return p.next
}

// belongsTo reports whether the chain is of the given life of its topic. One
// from before the cluster had topic ids is of any.
func (p *partition) belongsTo(topic connectors.TopicID) bool {
	return p.origin.TopicID == topic || p.origin.TopicID == connectors.TopicID{}
}

// moved notes a chunk, and reports whether the partition's end has been reached.
func (p *partition) moved(c *connectors.Chunk) (atEnd bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.Break != nil && c.Break.Kind == connectors.Gap {
		p.newGaps = append(p.newGaps, catalog.Range{From: c.Break.From, To: c.Break.To})
	}
	p.next = c.Next
	return p.next.Offset >= p.end
}

// position returns how far the chain reaches, which is not Started before anything is known.
func (p *partition) position() connectors.Position {
	if p.next.Started {
		return p.next
	}
	return p.empty
}

// reachedGoal reports whether the chain holds all that the source had at some time.
func (p *partition) reachedGoal() bool {
	return p.full || !p.surveyed.IsZero() && p.position().Started && p.position().Offset >= min(p.goal, p.end)
}

// advance returns what there is to commit, if anything. No job may be running.
func (p *partition) advance() (a catalog.Advance, changed bool) {
	a = catalog.Advance{Origin: p.origin, Gaps: p.newGaps, Next: p.position(), Full: p.reachedGoal(), Behind: p.position().Offset < p.end}
	for _, e := range p.sealed {
		a.Extents = append(a.Extents, *e)
	}
	return a, a.Next.Started && (!p.begun || a.Next.Offset != p.committed || len(a.Extents) > 0)
}

func (p *partition) compacted() bool {
	return p.topic == nil || (&connectors.Topic{Overrides: p.topic.Overrides, Inherited: p.topic.Inherited}).Compacted()
}

// settle notes that the advance was committed.
func (p *partition) settle() {
	p.begun, p.committed, p.full = true, p.position().Offset, p.reachedGoal()
	p.oldGaps, p.newGaps, p.sealed = catalog.AddGaps(p.oldGaps, p.newGaps), nil, nil
}

func (p *partition) folder() string {
	topic := url.PathEscape(p.origin.Topic)
	if rest, ok := strings.CutSuffix(topic, "."); ok { // which paths and some stores give a meaning
		topic = rest + "%2E"
	}
	return fmt.Sprintf("%s%s/%s/%d/", dataFolder, topic, p.origin.TopicID, p.origin.Index)
}

// epochOf returns the epoch of the run that wrote a data object, finished or not.
func epochOf(key string) (epoch int64, ok bool) {
	fields := strings.Split(key[strings.LastIndex(key, "/")+1:], ".")
	var nonce string
	if _, _, finished := object.FormatOf(key); finished && len(fields) > 3 {
		nonce = fields[2]
	} else if len(fields) == 2 && fields[1] == "part" {
		nonce = fields[0]
	}
	number, _, found := strings.Cut(nonce, "-")
	epoch, err := strconv.ParseInt(number, 10, 64)
	return epoch, found && err == nil && strings.HasPrefix(key, dataFolder)
}

// A label is what an object says about itself, for when the catalog is lost.
type label struct {
	catalog.Origin
	Pipeline string `json:"pipeline"`
	// Surveyed is when the source was last surveyed.
	Surveyed time.Time `json:"surveyed"`
	// After is the offset after the chain's previous object, or 0.
	After int64 `json:"after"`
	// Start is the source's first offset.
	Start int64 `json:"start"`
	// Full is set if the chain had reached the partition's end.
	Full     bool           `json:"full,omitempty"`
	Settings *catalog.Topic `json:"settings,omitempty"`
}

func (p *partition) label(pipeline string) *label {
	p.mu.Lock()
	defer p.mu.Unlock()
	return &label{
		Origin: p.origin, Pipeline: pipeline, Surveyed: p.surveyed.UTC(),
		After: p.dataEnd, Start: p.start, Full: p.reachedGoal(), Settings: p.topic,
	}
}

// briefTopic keeps of a topic's inherited settings only those that decide which records survive.
func briefTopic(t *connectors.Topic) *catalog.Topic {
	brief := catalogTopic(t)
	brief.Inherited = map[string]string{}
	for _, name := range []string{"cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes", "message.timestamp.type"} {
		if value, ok := t.Inherited[name]; ok {
			brief.Inherited[name] = value
		}
	}
	return brief
}

func catalogTopic(t *connectors.Topic) *catalog.Topic {
	topic := &catalog.Topic{ID: t.ID, Partitions: int32(len(t.Partitions)), ReplicationFactor: t.ReplicationFactor}
	// An empty map would come back from the catalog as nil, and look like a change.
	if len(t.Overrides) > 0 {
		topic.Overrides = t.Overrides
	}
	if len(t.Inherited) > 0 {
		topic.Inherited = t.Inherited
	}
	return topic
}
