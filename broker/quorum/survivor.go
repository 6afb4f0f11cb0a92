package quorum

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
)

// DeclareLastSurvivor rewrites a stopped node's folder so that the node is a
// quorum by itself, and returns the metadata that it will start from. The other
// nodes can then join again, but only with empty folders.
func DeclareLastSurvivor(fs disk.FS, dir string, node int32) (*cluster.State, error) {
	if names, err := fs.List(Folder); err != nil || !slices.Contains(names, logName) {
		return nil, errors.Join(err, errors.New("it does not belong to a node of a cluster"))
	}
	q := &Quorum{config: Config{Self: cluster.Node{ID: node}, FS: fs}}
	if err := q.loadMembership(); err != nil {
		return nil, err
	}
	dir = filepath.Join(dir, Folder)
	store, err := raftboltdb.NewBoltStore(filepath.Join(dir, logName))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, hclog.NewNullLogger())
	voter := q.member.Load().Voter
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(voter), hclog.NewNullLogger()
	m := &survivor{machine: newMachine(cluster.Node{ID: node, Run: "none"}, nil)}
	if err == nil {
		_, nowhere := raft.NewInmemTransport(raft.ServerAddress(voter))
		err = raft.RecoverCluster(settings, m, store, store, snapshots, nowhere, raft.Configuration{
			Servers: []raft.Server{{ID: settings.LocalID, Address: raft.ServerAddress(voter)}},
		})
	}
	return m.state, errors.Join(err, store.Close())
}

// survivor is a machine whose snapshot has every other node stopped.
type survivor struct {
	*machine
	state *cluster.State
}

func (s *survivor) Snapshot() (raft.FSMSnapshot, error) {
	s.state = s.image.State
	for _, n := range s.image.State.Nodes {
		if n.ID != s.self.ID {
			s.state = s.state.Apply(cluster.Command{Presence: &cluster.Presence{Node: n.ID, Run: n.Run, Status: cluster.Stopped}})
		}
	}
	return image{s.image.Index, s.state}, s.broken
}
