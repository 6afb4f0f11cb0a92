package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// LockName is the file whose lock keeps a second broker out of a folder.
const LockName = "lock"

type folder struct {
	root string
	lock *os.File
}

// Open makes the folder if need be and locks it until Close.
func Open(root string) (FS, error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, err
	}
	f := &folder{root: root}
	lock, err := os.OpenFile(f.path(LockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = errors.New("another broker is using it; stop that one or choose another folder")
		}
		return nil, errors.Join(fmt.Errorf("lock: %w", err), lock.Close())
	}
	f.lock = lock
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

func (f *folder) Open(name string, create bool) (File, error) {
	flags := os.O_RDWR
	if create {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(f.path(name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (f *folder) Mkdir(name string) error { return os.MkdirAll(f.path(name), 0o700) }

func (f *folder) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(f.path(dir))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, unlessMissing(err)
}

func (f *folder) Rename(from, to string) error { return os.Rename(f.path(from), f.path(to)) }

func (f *folder) Remove(name string) error { return unlessMissing(os.Remove(f.path(name))) }

func (f *folder) SyncDir(dir string) error {
	file, err := os.Open(f.path(dir))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f *folder) Space() (total, free int64) {
	var stat unix.Statfs_t
	if unix.Statfs(f.root, &stat) != nil {
		return -1, -1
	}
	block := uint64(stat.Bsize)
	return int64(stat.Blocks * block), int64(stat.Bavail * block)
}

func (*folder) Boot() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return string(id)
}

func (f *folder) Close() error { return f.lock.Close() }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
