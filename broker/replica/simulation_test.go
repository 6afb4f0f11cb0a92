package replica

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
	"lifeboat/broker/log"
)

// The simulation runs three real stores on disks that lose unsynced bytes, the
// real metadata state machine and the real replicas, in one goroutine. Each
// node sees the metadata late, and messages are delayed, dropped, repeated and
// reordered. One partition takes producers and the other original offsets.
type simulation struct {
	random *rand.Rand
	now    time.Time
	sync   bool
	bug    string

	states []*cluster.State // every state of the metadata so far
	nodes  []*node
	wires  []func() // messages in flight
	runs   int
	model
}

type node struct {
	id       int32
	run      string
	disk     *disk.Memory
	store    *log.Store // nil while it is down
	seen     int        // the last state that it applied
	replicas []*Replica
}

const (
	produced = iota
	restored
	maxLag = 5 * time.Second
)

var policy = log.Policy{SegmentBytes: 400, SegmentAge: time.Hour}

func newSimulation(seed uint64, bug string) *simulation {
	s := &simulation{random: rand.New(rand.NewPCG(seed, 9)), now: time.UnixMilli(1e12), sync: seed%4 != 0, bug: bug}
	s.states = []*cluster.State{new(cluster.State).Grow(0, []cluster.Node{{ID: 0}, {ID: 1}, {ID: 2}}, 3, 2-int(seed%5/4))}
	for id := range int32(3) {
		s.nodes = append(s.nodes, &node{id: id, disk: disk.NewMemory()})
		s.start(s.nodes[id])
	}
	s.propose(cluster.Command{Topic: &cluster.Topic{Name: "t", ID: [16]byte{1}, Partitions: 2, Factor: 3}})
	return s
}

type violation string

func require(holds bool, format string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

func succeed(err error) { require(err == nil, "%v", err) }

func (s *simulation) state() *cluster.State { return s.states[len(s.states)-1] }

func (s *simulation) propose(c cluster.Command) { s.states = append(s.states, s.state().Apply(c)) }

func (s *simulation) start(n *node) {
	store, err := log.Open(n.disk, log.Options{Sync: s.sync, Logger: slog.New(slog.DiscardHandler)})
	succeed(err)
	s.runs++
	n.store, n.run, n.replicas = store, fmt.Sprint(s.runs), nil
	s.propose(cluster.Command{Register: &cluster.Node{ID: n.id, Run: n.run, Store: store.History().ID, Losses: store.History().Losses}})
	n.seen = len(s.states) - 2
	s.learn(n)
}

// learn has a node apply the next state of the metadata.
func (s *simulation) learn(n *node) {
	if n.seen++; n.seen == len(s.states) {
		n.seen--
	}
	state := s.states[n.seen]
	for i, p := range state.Placements["t"] {
		if i == len(n.replicas) {
			id := cluster.Partition{Topic: "t", TopicID: [16]byte{1}, Index: int32(i)}
			n.replicas = append(n.replicas, New(id, n.id, n.store.Log(log.Name{Folder: "t", Partition: id.Index}), func(*Replica) {}))
		}
		n.replicas[i].Place(p, state.MinISR(state.Topics["t"]), s.now)
	}
}

// dispensable reports whether all committed records are safe on other nodes, and known to be.
func (s *simulation) dispensable(n *node) bool {
	return !slices.ContainsFunc(s.state().Placements["t"], func(p cluster.Placement) bool { return len(p.ISR) < 3 }) &&
		!slices.ContainsFunc(s.nodes, func(other *node) bool { return other.store == nil && other != n })
}

func (s *simulation) crash(n *node) {
	switch kind := s.random.IntN(4); {
	case kind == 0 && s.dispensable(n):
		n.disk = disk.NewMemory()
	case kind > 1 && (s.sync || s.dispensable(n)):
		n.disk = n.disk.AfterPowerLoss(s.random)
	default:
		n.disk = n.disk.AfterKill()
		n.store = nil
		return
	}
	if n.store = nil; s.dispensable(n) {
		s.start(n) // before anybody notices, and before any other disk is lost
	}
}

// send queues a message for one run of a node.
func (s *simulation) send(to *node, deliver func()) {
	run := to.run
	s.wires = append(s.wires, func() {
		if to.store != nil && to.run == run {
			deliver()
		}
	})
}

func (s *simulation) report(n *node, r *Replica) {
	leader := r.placement.Leader
	if leader == n.id || leader == cluster.NoLeader {
		return
	}
	report, _ := r.Report(leader)
	if s.bug != "reports before it commits" {
		succeed(n.store.Commit())
	}
	l := s.nodes[leader]
	s.send(l, func() {
		if int(r.ID.Index) < len(l.replicas) {
			s.feed(l, l.replicas[r.ID.Index], n, report)
		}
	})
}

func (s *simulation) feed(l *node, r *Replica, follower *node, report Report) {
	if s.bug == "trusts reports from before a restart" {
		report.Version = r.placement.Version
	}
	r.Hear(follower.id, s.states[l.seen].Live(follower.id), &report, s.now)
	u, records, err := r.Feed(follower.id, &report, log.Ration{Bytes: int64(s.random.IntN(600)), Whole: int64(500 + s.random.IntN(4000))}, true)
	succeed(err)
	if u == nil {
		return
	}
	var data []byte
	for i := range records {
		data, err = records[i].AppendTo(data)
		succeed(err)
	}
	log.ReleaseAll(records)
	s.send(follower, func() {
		if int(r.ID.Index) < len(follower.replicas) {
			copied := follower.replicas[r.ID.Index]
			succeed(copied.Apply(u, data, &policy, s.now))
			s.report(follower, copied)
		}
	})
}

func (s *simulation) review(r *Replica) {
	if change := r.Review(maxLag, s.now); change != nil {
		s.wires = append(s.wires, func() { s.propose(cluster.Command{ISR: change}) })
	}
}

func (s *simulation) deliver(reliably bool) {
	i := 0
	if !reliably {
		i = s.random.IntN(len(s.wires))
	}
	message, fate := s.wires[i], s.random.IntN(20)
	if reliably || fate > 0 { // else it comes again
		s.wires = slices.Delete(s.wires, i, i+1)
	}
	if reliably || fate != 1 { // else it is lost
		message()
	}
}

func (s *simulation) step() {
	n := s.nodes[s.random.IntN(len(s.nodes))]
	s.now = s.now.Add(time.Duration(s.random.IntN(100)) * time.Millisecond)
	switch roll := s.random.IntN(200); {
	case roll < 70 && len(s.wires) > 0:
		s.deliver(false)
	case roll == 70:
		s.propose(cluster.Command{Presence: &cluster.Presence{Node: n.id, Run: n.run, Status: cluster.Silent}})
	case n.store == nil:
		if roll > 170 {
			s.start(n)
		}
	case roll == 71 || roll == 72:
		s.crash(n)
	case roll < 82:
		s.propose(cluster.Command{Presence: &cluster.Presence{Node: n.id, Run: n.run, Status: cluster.Live}})
	case roll < 84:
		for _, c := range s.state().Elections(true) {
			s.propose(c)
		}
	case roll < 86:
		succeed(n.store.Checkpoint())
	case roll < 98:
		succeed(n.store.Commit())
	case roll < 130 || len(n.replicas) == 0:
		s.learn(n)
	default:
		s.work(n, n.replicas[s.random.IntN(2)], roll)
	}
	s.collectAcknowledgements()
}

func (s *simulation) work(n *node, r *Replica, roll int) {
	switch {
	case !r.leads():
		s.report(n, r)
	case roll < 145:
		s.review(r)
	case roll < 155:
		s.observe(r)
	case r.ID.Index == produced:
		s.produce(r)
	default:
		s.restore(r)
	}
}

// heal stops the faults, and runs until every partition is fully in sync.
func (s *simulation) heal() {
	for round, calm := 0, 0; calm < 3; round++ {
		require(round < 200, "the cluster does not recover: %+v", s.state().Placements["t"])
		s.now = s.now.Add(100 * time.Millisecond)
		for _, n := range s.nodes {
			if n.store == nil {
				s.start(n)
			}
			s.propose(cluster.Command{Presence: &cluster.Presence{Node: n.id, Run: n.run, Status: cluster.Live}})
			for n.seen < len(s.states)-1 {
				s.learn(n)
			}
			succeed(n.store.Commit())
			for _, r := range n.replicas {
				s.report(n, r)
				s.review(r)
			}
		}
		for len(s.wires) > 0 {
			s.deliver(true)
		}
		if calm++; !s.dispensable(nil) {
			calm = 0
		}
	}
}

// run returns what went wrong, if anything did.
func (s *simulation) run(steps int) (found violation) {
	defer func() {
		cause := recover()
		if found, _ = cause.(violation); cause != nil && found == "" {
			panic(cause)
		}
	}()
	for range 2 {
		s.heal()
		for range steps / 2 {
			s.step()
		}
	}
	s.heal()
	s.collectAcknowledgements()
	for _, n := range s.nodes {
		for _, r := range n.replicas {
			s.observe(r)
			s.checkComplete(r)
		}
	}
	return ""
}
