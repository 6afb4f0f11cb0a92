package quorum

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"lifeboat/broker/cluster"
)

const entryFormat = 1

// stored wraps what goes into Raft's log, which has no checksums of its own.
type stored struct {
	Format int
	Body   []byte
	CRC    uint32
}

func encode(value any) ([]byte, error) {
	var body, whole bytes.Buffer
	err := gob.NewEncoder(&body).Encode(value)
	err = errors.Join(err, gob.NewEncoder(&whole).Encode(stored{entryFormat, body.Bytes(), crc32.ChecksumIEEE(body.Bytes())}))
	return whole.Bytes(), err
}

func decode(data io.Reader, value any) error {
	var s stored
	if err := gob.NewDecoder(data).Decode(&s); err != nil || crc32.ChecksumIEEE(s.Body) != s.CRC {
		return fmt.Errorf("the metadata in %s/ is damaged; empty this node's data folder and it will copy all from the others", Folder)
	}
	if s.Format > entryFormat {
		return fmt.Errorf("the metadata has format %d, and this Lifeboat reads up to %d; use a newer Lifeboat", s.Format, entryFormat)
	}
	return gob.NewDecoder(bytes.NewReader(s.Body)).Decode(value)
}

// image is the machine's content, and its snapshot.
type image struct {
	Index uint64
	State *cluster.State
}

func (i image) Persist(sink raft.SnapshotSink) error {
	data, err := encode(i)
	if err == nil {
		_, err = sink.Write(data)
	}
	if err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (image) Release() {}

// machine is Raft's state machine.
type machine struct {
	self    cluster.Node
	changed func(*cluster.State)
	// unreadable is why the last snapshot could not be restored, which Raft only logs.
	unreadable error

	mu     sync.Mutex
	image  image
	joined bool
	broken error // once an entry is unreadable, no later one may be applied
	moved  chan struct{}
}

func newMachine(self cluster.Node, changed func(*cluster.State)) *machine {
	return &machine{self: self, changed: changed, image: image{State: &cluster.State{}}, moved: make(chan struct{})}
}

func (m *machine) current() *cluster.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.image.State
}

func (m *machine) registered() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.joined
}

func (m *machine) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.broken
}

// Apply returns whether the proposal was overtaken.
func (m *machine) Apply(entry *raft.Log) any {
	var p proposal
	if err := decode(bytes.NewReader(entry.Data), &p); err != nil || m.failure() != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.broken == nil {
			m.broken = err
		}
		return nil
	}
	state := m.current()
	overtaken := p.Version != Unconditional && p.Version != state.Version
	if !overtaken {
		state = state.Apply(p.Commands...)
	}
	m.advance(image{entry.Index, state})
	return overtaken
}

func (m *machine) advance(next image) {
	entry := next.State.Nodes[m.self.ID]
	ours := entry.Run == m.self.Run
	// Once another folder has taken this node's id, what the metadata says of that id is not meant for us.
	if next.State != m.current() && (ours || m.registered() && entry.Voter == m.self.Voter) {
		m.changed(next.State)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.moved)
	m.image, m.joined, m.moved = next, m.joined || ours, make(chan struct{})
}

// reach waits until the entry with an index has been applied.
func (m *machine) reach(ctx context.Context, index uint64) error {
	for {
		m.mu.Lock()
		reached, moved := m.image.Index >= index, m.moved
		m.mu.Unlock()
		if reached {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.image, m.broken
}

func (m *machine) Restore(snapshot io.ReadCloser) error {
	next := image{State: &cluster.State{}}
	if m.unreadable = decode(snapshot, &next); m.unreadable == nil {
		m.advance(next)
	}
	return m.unreadable
}
