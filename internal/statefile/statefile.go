// Package statefile keeps one small JSON value in a local file.
//
// One process at a time has the file open, so a stale writer can never undo a
// successor's work. After a crash the file holds the last value saved, whole.
package statefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const version = 1

// ErrBusy means that another pipeline or process has the file open.
var ErrBusy = errors.New("another pipeline or process is using it")

// A File is an open state file.
type File struct {
	path string
	lock *os.File
}

type envelope struct {
	Version int             `json:"version"`
	State   json.RawMessage `json:"state"`
}

// Open takes hold of the file at path, which need not exist yet, and makes its folder.
func Open(path string) (*File, error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	for {
		lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			if errors.Is(err, unix.EWOULDBLOCK) {
				err = ErrBusy
			}
			return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), lock.Close())
		}
		// The last holder removes the lock file, perhaps just after it was opened here.
		held, err := lock.Stat()
		if named, _ := os.Stat(lock.Name()); err == nil && os.SameFile(held, named) {
			return &File{path, lock}, nil
		}
		if err := errors.Join(err, lock.Close()); err != nil {
			return nil, err
		}
	}
}

func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(dir))
}

// Load reads the saved value into state, and reports whether there is one.
func (f *File) Load(state any) (found bool, err error) { return Read(f.path, state) }

// Read is Load for a file that is not open, and that another process may have.
func Read(path string, state any) (found bool, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var e envelope
	if err = json.Unmarshal(text, &e); err == nil && e.Version > version {
		return false, fmt.Errorf("%s was written by a newer Lifeboat; upgrade this one", path)
	} else if err == nil {
		err = json.Unmarshal(e.State, state)
	}
	if err != nil {
		return false, fmt.Errorf("%s is damaged; put back a copy, or remove it to start from the beginning: %w", path, err)
	}
	return true, nil
}

// Save durably replaces the value, along with any renames made in the file's folder.
func (f *File) Save(state any) error {
	raw, err := json.Marshal(state)
	if err != nil {
		return err
	}
	next, err := os.OpenFile(f.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(next).Encode(envelope{version, raw}), next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), f.path); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(f.path))
}

// Close lets go of the file. It does nothing on nil.
func (f *File) Close() error {
	if f == nil {
		return nil
	}
	return errors.Join(os.Remove(f.lock.Name()), f.lock.Close())
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
