package store

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// writeBackEvery is how much a spool writes before it asks the disk to start,
// so that Sync finds little left to do.
const writeBackEvery = 2 << 20

// A fileSpool holds its file open only during a call, so there may be any number of them.
type fileSpool struct {
	folder        *folder
	key           string
	path          string // empty while there is no file
	size, started int64
}

func (f *folder) Spool(key string) Spool { return &fileSpool{folder: f, key: key} }

func (s *fileSpool) open() (fd int, err error) {
	const flags = unix.O_WRONLY | unix.O_APPEND | unix.O_CLOEXEC
	if s.path != "" {
		return openFile(s.path, flags)
	}
	path, err := s.folder.path(s.key)
	if err != nil {
		return -1, err
	}
	err = s.folder.inFolder(path, func() (err error) {
		fd, err = openFile(path, flags|unix.O_CREAT|unix.O_EXCL)
		return err
	})
	if err == nil {
		s.path = path
	}
	return fd, err
}

func openFile(path string, flags int) (int, error) {
	for {
		fd, err := unix.Open(path, flags, fileMode)
		if !errors.Is(err, unix.EINTR) {
			return fd, pathError("open", path, err)
		}
	}
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (s *fileSpool) Append(parts ...[]byte) error {
	fd, err := s.open()
	if err != nil {
		return err
	}
	s.size += int64(Size(parts))
	err = writeAll(fd, parts)
	if whole := s.size &^ (writeBackEvery - 1); err == nil && whole > s.started {
		startWriteBack(fd, s.started, whole-s.started)
		s.started = whole
	}
	return pathError("write", s.path, errors.Join(err, unix.Close(fd)))
}

func writeAll(fd int, parts [][]byte) error {
	const maxParts = 1024 // IOV_MAX
	for len(parts) > 0 {
		n, err := unix.Writev(fd, parts[:min(len(parts), maxParts)])
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		for len(parts) > 0 && n >= len(parts[0]) {
			n, parts = n-len(parts[0]), parts[1:]
		}
		if n > 0 {
			parts = append([][]byte{parts[0][n:]}, parts[1:]...)
		}
	}
	return nil
}

func (s *fileSpool) Commit(_ context.Context, key string) error {
	path, err := s.folder.path(key)
	if err != nil {
		return err
	}
	if err := s.folder.inFolder(path, func() error { return pathError("rename", s.path, unix.Rename(s.path, path)) }); err != nil {
		return err
	}
	s.path = ""
	s.folder.touched(path)
	return nil
}

func (s *fileSpool) Abort() {
	if s.path != "" {
		_ = os.Remove(s.path) // what stays behind is harmless, and prune clears it
		s.path = ""
	}
}
