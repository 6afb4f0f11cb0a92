package log

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"

	"lifeboat/broker/disk"
)

const (
	checkpointName  = "checkpoint"
	checkpointMagic = "lifeboat broker\n"
	formatVersion   = 1
	// The reserve is given up when a checkpoint finds the disk full, since
	// only a checkpoint lets deleted segments go.
	reserveName  = "reserve"
	reserveBytes = 4 << 20
)

// snapshot is the content of the checkpoint file.
type snapshot struct {
	Last    uint64 // the last change that it holds
	Salt    salt   // of the frames that follow it
	History History
	Boot    string
	Synced  bool // the frames that follow it were synced one by one
	Closed  bool // no frame follows it
	Logs    []storedLog

	overlong []*segment
}

type storedLog struct {
	State    state
	Visible  Watermarks
	Segments []Extent
}

func (p *snapshot) encode() ([]byte, error) {
	buf := bytes.NewBuffer(binary.BigEndian.AppendUint32([]byte(checkpointMagic), formatVersion))
	if err := gob.NewEncoder(buf).Encode(p); err != nil {
		return nil, err
	}
	return withChecksum(buf.Bytes()), nil
}

func decodeSnapshot(data []byte) (*snapshot, error) {
	data, intact := withoutChecksum(data)
	data, ours := bytes.CutPrefix(data, []byte(checkpointMagic))
	if !intact || !ours || len(data) < 4 {
		return nil, damaged(checkpointName, "its checksum does not match")
	}
	if version := binary.BigEndian.Uint32(data); version > formatVersion {
		return nil, fmt.Errorf("it has format %d, and this Lifeboat reads up to %d; use a newer Lifeboat", version, formatVersion)
	}
	var p snapshot
	if err := gob.NewDecoder(bytes.NewReader(data[4:])).Decode(&p); err != nil {
		return nil, damaged(checkpointName, "%v", err)
	}
	return &p, nil
}

func withChecksum(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func withoutChecksum(data []byte) (body []byte, intact bool) {
	if len(data) < 4 {
		return nil, false
	}
	body = data[:len(data)-4]
	return body, crc32.Checksum(body, castagnoli) == binary.BigEndian.Uint32(data[len(body):])
}

// Checkpoint syncs all segments and stores every log's state, which frees the
// journal and lets discarded files go. With nothing new it does nothing.
func (s *Store) Checkpoint() error {
	s.checkpointing.Lock()
	s.mu.Lock()
	idle := s.checkpointed == s.journal.last.Load() && len(s.garbage) == 0
	s.mu.Unlock()
	s.checkpointing.Unlock()
	if idle {
		return nil
	}
	return s.checkpoint(false)
}

func (s *Store) checkpoint(closing bool) error {
	const parallel = 16
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	p, spans, garbage := s.freeze(closing)
	if err := s.syncSpans(spans, parallel); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	if err := s.writeSnapshot(p); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	s.checkpointed = p.Last
	for _, sp := range spans {
		sp.segment.checkpointed = sp.to
	}
	s.journal.mu.Lock()
	s.journal.turned = false
	s.journal.mu.Unlock()
	for _, seg := range p.overlong {
		_ = seg.cutTail() // only tidies: nothing reads past a segment's size
	}
	err := s.remove(garbage)
	s.saveIndexes(closing)
	return err
}

// freeze copies the state of all logs as of one point in the journal.
func (s *Store) freeze(closing bool) (*snapshot, []span, []*segment) {
	s.world.Lock()
	defer s.world.Unlock()
	j := &s.journal
	j.mu.Lock()
	if !j.turned {
		j.turn, j.turned = true, true
	}
	j.mu.Unlock()
	p := &snapshot{Last: j.last.Load(), Salt: j.salt, History: s.history, Boot: s.fs.Boot(), Synced: s.options.Sync, Closed: closing}
	var spans []span
	for _, l := range s.Logs() {
		l.mu.Lock()
		if l.state.End > 0 || l.state.Claim.Epoch > 0 || l.state.Epochs[0].Epoch > 0 {
			stored := storedLog{State: l.state, Visible: l.visible}
			stored.State.Producers, stored.State.Open = maps.Clone(l.state.Producers), maps.Clone(l.state.Open)
			for _, seg := range l.segments {
				stored.Segments = append(stored.Segments, seg.Extent)
				spans = append(spans, span{seg, 0, seg.Size})
				if seg.overlong || closing && seg == l.tail() && seg.Size >= padFrom {
					p.overlong, seg.overlong = append(p.overlong, seg), false
				}
			}
			p.Logs = append(p.Logs, stored)
		}
		l.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return p, spans, slices.Clone(s.garbage)
}

func (s *Store) writeSnapshot(p *snapshot) error {
	data, err := p.encode()
	if err != nil {
		return err
	}
	if err = disk.Replace(s.fs, checkpointName, data); err != nil && s.fs.Remove(reserveName) == nil {
		err = disk.Replace(s.fs, checkpointName, data)
	}
	return err
}

// KeepReserve sets some space aside for a checkpoint on a full disk, if there is room.
func (s *Store) KeepReserve() {
	if _, free := s.fs.Space(); free < 4*reserveBytes {
		return
	}
	if names, err := s.fs.List("."); err == nil && !slices.Contains(names, reserveName) {
		_ = disk.WriteFile(s.fs, reserveName, make([]byte, reserveBytes), false) // the broker works without it
	}
}

// remove deletes the garbage that the checkpoint just written no longer names.
func (s *Store) remove(garbage []*segment) error {
	var errs []error
	folders := map[string]bool{}
	for _, seg := range garbage {
		seg.retire()
		errs = append(errs, s.fs.Remove(seg.name), s.fs.Remove(indexName(seg.name)))
		folders[path.Dir(seg.name)] = true
	}
	s.mu.Lock()
	s.garbage = slices.Delete(s.garbage, 0, len(garbage))
	for name := range s.logs {
		delete(folders, path.Join(logsDir, name.Folder))
	}
	s.mu.Unlock()
	for folder := range folders {
		_ = s.fs.Remove(folder) // fails while later garbage is in it, and is then tried again
	}
	return errors.Join(errs...)
}
