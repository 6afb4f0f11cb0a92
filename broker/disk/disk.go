// Package disk is the broker's only way to files. [Open] gives a real folder;
// [Memory] gives one that can lose unsynced bytes and fail on demand.
//
// Names are slash-separated and relative to the data folder. Written bytes are
// durable after File.Sync; a new, renamed or removed name after FS.SyncDir.
package disk

import (
	"errors"
	"io"
	"path"
)

// FS is a data folder.
type FS interface {
	// Open opens a file to read and write. With create, a missing file is made.
	Open(name string, create bool) (File, error)
	// Mkdir makes a folder and its parents, unless they exist.
	Mkdir(name string) error
	// List returns the sorted names within a folder; a missing one is empty.
	List(dir string) ([]string, error)
	Rename(from, to string) error
	// Remove deletes a file or an empty folder. A missing one is no error.
	Remove(name string) error
	SyncDir(dir string) error
	// Space returns the volume's size and its free bytes, or -1 if unknown.
	Space() (total, free int64)
	// Boot names the life of the cache that holds unsynced bytes: while it stays
	// the same, none were lost. It is empty if the system does not tell.
	Boot() string
	Close() error
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// ReadFile returns a whole file.
func ReadFile(fs FS, name string) (data []byte, err error) {
	f, err := fs.Open(name, false)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil || size == 0 {
		return nil, err
	}
	data = make([]byte, size)
	_, err = f.ReadAt(data, 0)
	return data, err
}

// WriteFile replaces a file's content in place.
func WriteFile(fs FS, name string, data []byte, sync bool) (err error) {
	f, err := fs.Open(name, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if _, err := f.WriteAt(data, 0); err != nil {
		return err
	}
	if err := f.Truncate(int64(len(data))); err != nil || !sync {
		return err
	}
	return f.Sync()
}

// Replace swaps a file's content durably, so that a crash leaves the old or the new.
func Replace(fs FS, name string, data []byte) error {
	if err := WriteFile(fs, name+".new", data, true); err != nil {
		return err
	}
	if err := fs.Rename(name+".new", name); err != nil {
		return err
	}
	return fs.SyncDir(path.Dir(name))
}
