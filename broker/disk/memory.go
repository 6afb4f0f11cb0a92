package disk

import (
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
)

// Op names a change to a [Memory].
type Op string

// The changes that a hook sees.
const (
	OpCreate Op = "create"
	OpWrite  Op = "write"
	OpSync   Op = "sync"
	OpRename Op = "rename"
	OpRemove Op = "remove"
)

// Memory is a folder in memory that knows which of its content is durable.
type Memory struct {
	boot    string
	mu      sync.Mutex
	names   map[string]*node
	durable map[string]*node
	hook    func(op Op, name string) error
}

type node struct {
	dir          bool
	data, synced []byte
	dirtyFrom    int // data and synced agree below this
}

// NewMemory returns an empty folder.
func NewMemory() *Memory {
	return &Memory{boot: "+", names: map[string]*node{}, durable: map[string]*node{}}
}

// SetHook has hook called before each change; its error fails the change. A
// failed write stores its first half, as on a disk that fills.
func (m *Memory) SetHook(hook func(op Op, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.hook = hook
}

// change runs apply under the lock unless the hook objects.
func (m *Memory) change(op Op, name string, apply func() error) error {
	m.mu.Lock()
	hook := m.hook
	m.mu.Unlock()
	if hook != nil {
		if err := hook(op, name); err != nil {
			return &fs.PathError{Op: string(op), Path: name, Err: err}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return apply()
}

// AfterKill returns the folder as it would be if the process died now.
func (m *Memory) AfterKill() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	after, copies := NewMemory(), map[*node]*node{}
	clone := func(from, to map[string]*node) {
		for name, n := range from {
			if copies[n] == nil {
				copies[n] = &node{n.dir, slices.Clone(n.data), slices.Clone(n.synced), n.dirtyFrom}
			}
			to[name] = copies[n]
		}
	}
	after.boot = m.boot
	clone(m.names, after.names)
	clone(m.durable, after.durable)
	return after
}

// AfterPowerLoss returns the folder as it might be if power failed now. With a
// nil random, all that was unsynced is gone; else any part of it may survive.
func (m *Memory) AfterPowerLoss(random *rand.Rand) *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := m.durable
	if random != nil && random.IntN(2) == 0 {
		names = m.names
	}
	after := NewMemory()
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if dir := path.Dir(name); dir == "." || after.names[dir] != nil {
			data := names[name].torn(random)
			after.names[name] = &node{names[name].dir, data, slices.Clone(data), len(data)}
		}
	}
	after.boot, after.durable = m.boot+"+", maps.Clone(after.names)
	return after
}

// torn mixes the synced content with a random choice of the unsynced sectors.
func (n *node) torn(random *rand.Rand) []byte {
	const sector = 64
	data := slices.Clone(n.synced)
	if random == nil || len(n.data) <= n.dirtyFrom {
		return data
	}
	end, holes := n.dirtyFrom+random.IntN(len(n.data)-n.dirtyFrom+1), random.IntN(2) == 0
	data = resize(data, max(len(data), end))
	for at := n.dirtyFrom; at < end; at += sector {
		if !holes || random.IntN(4) > 0 {
			copy(data[at:], n.data[at:min(at+sector, end)])
		}
	}
	return data
}

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

// Open implements FS.
func (m *Memory) Open(name string, create bool) (File, error) {
	m.mu.Lock()
	n := m.names[name]
	m.mu.Unlock()
	missing := &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	if n != nil {
		return &memoryFile{m, name, n}, nil
	}
	if !create {
		return nil, missing
	}
	err := m.change(OpCreate, name, func() error {
		if dir := path.Dir(name); dir != "." && m.names[dir] == nil {
			return missing
		}
		n = &node{}
		m.names[name] = n
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &memoryFile{m, name, n}, nil
}

// Mkdir implements FS.
func (m *Memory) Mkdir(name string) error {
	return m.change(OpCreate, name, func() error {
		for dir := name; dir != "." && m.names[dir] == nil; dir = path.Dir(dir) {
			m.names[dir] = &node{dir: true}
		}
		return nil
	})
}

// List implements FS.
func (m *Memory) List(dir string) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for name := range m.names {
		if path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names, nil
}

// Rename implements FS.
func (m *Memory) Rename(from, to string) error {
	return m.change(OpRename, from, func() error {
		if m.names[from] == nil {
			return &fs.PathError{Op: "rename", Path: from, Err: fs.ErrNotExist}
		}
		m.names[to] = m.names[from]
		delete(m.names, from)
		return nil
	})
}

// Remove implements FS.
func (m *Memory) Remove(name string) error {
	return m.change(OpRemove, name, func() error {
		for other := range m.names {
			if path.Dir(other) == name {
				return &fs.PathError{Op: "remove", Path: name, Err: fs.ErrExist}
			}
		}
		delete(m.names, name)
		return nil
	})
}

// SyncDir implements FS.
func (m *Memory) SyncDir(dir string) error {
	return m.change(OpSync, dir, func() error {
		maps.DeleteFunc(m.durable, func(name string, _ *node) bool { return path.Dir(name) == dir })
		for name, n := range m.names {
			if path.Dir(name) == dir {
				m.durable[name] = n
			}
		}
		return nil
	})
}

// Space implements FS.
func (*Memory) Space() (total, free int64) { return -1, -1 }

// Boot implements FS.
func (m *Memory) Boot() string { return m.boot }

// Close implements FS.
func (*Memory) Close() error { return nil }

type memoryFile struct {
	m    *Memory
	name string
	*node
}

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	n := copy(p, f.data[min(int(offset), len(f.data)):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	store := func() error {
		f.dirtyFrom = min(f.dirtyFrom, int(offset))
		f.data = resize(f.data, max(len(f.data), int(offset)+len(p)))
		copy(f.data[offset:], p)
		return nil
	}
	err := f.m.change(OpWrite, f.name, store)
	if err != nil {
		f.m.mu.Lock()
		defer f.m.mu.Unlock()
		p = p[:len(p)/2]
		_ = store() // cannot fail
	}
	return len(p), err
}

func (f *memoryFile) Size() (int64, error) {
	f.m.mu.Lock()
	defer f.m.mu.Unlock()
	return int64(len(f.data)), nil
}

func (f *memoryFile) Truncate(size int64) error {
	return f.m.change(OpWrite, f.name, func() error {
		f.data, f.dirtyFrom = resize(f.data, int(size)), min(f.dirtyFrom, int(size))
		return nil
	})
}

func (f *memoryFile) Sync() error {
	return f.m.change(OpSync, f.name, func() error {
		f.synced = append(f.synced[:f.dirtyFrom], f.data[f.dirtyFrom:]...)
		f.dirtyFrom = len(f.data)
		return nil
	})
}

func (*memoryFile) Close() error { return nil }
