package file

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
	"lifeboat/internal/statefile"
)

// A ledger is what PATH.state holds.
type ledger struct {
	Pipeline  string               `json:"pipeline"`
	Positions connectors.Positions `json:"positions"`
	// Length is the file's committed length, and Tail the checksum of the bytes just before it.
	Length int64  `json:"length"`
	Tail   uint32 `json:"tail"`
	// Writing is set while bytes past Length can be the sink's own.
	Writing bool `json:"writing"`
	// Began is when the file got its first record.
	Began time.Time `json:"began,omitzero"`
	// Rotations counts completed files. Renaming is set while the last of them may not have its name yet.
	Rotations int  `json:"rotations,omitempty"`
	Renaming  bool `json:"renaming,omitempty"`
}

// An appender is a file with its ledger.
type appender struct {
	config     SinkConfig
	env        *connectors.Env
	header     []byte
	compressor format.Compressor // nil for a plain file

	state   *statefile.File
	ledger  ledger
	file    *counted
	pending bool // bytes have been written since the last commit
}

// counted knows a file's size without asking, and keeps the disk busy as it grows.
type counted struct {
	*os.File
	size, started int64
}

func (f *counted) Write(p []byte) (int, error) {
	const stride = 8 << 20
	n, err := f.File.Write(p)
	if f.size += int64(n); f.size-f.started >= stride {
		startWriteback(f.File, f.started, f.size-f.started)
		f.started = f.size
	}
	return n, err
}

func (a *appender) open() (connectors.Positions, error) {
	if err := a.Close(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(a.config.Path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf(`%s is not a plain file; give a file's name, or "-" for standard output`, a.config.Path)
	}
	var err error
	if a.state, err = statefile.Open(a.config.Path + ".state"); errors.Is(err, statefile.ErrBusy) {
		return nil, connectors.Retriable(err)
	} else if err != nil {
		return nil, err
	}
	a.ledger = ledger{Pipeline: a.env.Pipeline, Positions: connectors.Positions{}}
	if _, err := a.state.Load(&a.ledger); err != nil {
		return nil, err
	}
	if a.ledger.Pipeline != a.env.Pipeline {
		return nil, fmt.Errorf("%s is written by the pipeline %s; choose another path, or remove %[1]s.state to append from the beginning", a.config.Path, a.ledger.Pipeline)
	}
	if a.ledger.Renaming {
		if err := a.finishRenaming(); err != nil {
			return nil, err
		}
	}
	return maps.Clone(a.ledger.Positions), a.attach()
}

// attach opens the file and cuts it back to the last commit, if it is still the file that was committed.
func (a *appender) attach() error {
	file, err := os.OpenFile(a.config.Path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	size := info.Size()
	switch tail, err := tailSum(file, a.ledger.Length); {
	case errors.Is(err, io.EOF) || err == nil && tail != a.ledger.Tail:
		a.env.Report.Addf(connectors.Note, "%s was moved or changed by something else; records written before are not written again unless %[1]s.state is removed", a.config.Path)
		a.ledger.Began = time.Time{}
	case err != nil:
		return errors.Join(err, file.Close())
	case a.ledger.Writing && size > a.ledger.Length:
		size = a.ledger.Length
		if err := file.Truncate(size); err != nil {
			return errors.Join(err, file.Close())
		}
	}
	a.file, a.ledger.Writing = &counted{File: file, size: size, started: size}, true
	return a.save()
}

func tailSum(file *os.File, length int64) (uint32, error) {
	tail := make([]byte, min(length, 256))
	_, err := file.ReadAt(tail, length-int64(len(tail)))
	return crc32.ChecksumIEEE(tail), err
}

// save commits the file as it stands.
func (a *appender) save() (err error) {
	if err := a.file.Sync(); err != nil {
		return err
	}
	if a.file.size, err = a.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	next := a.ledger
	next.Length, a.file.started = a.file.size, a.file.size
	if next.Tail, err = tailSum(a.file.File, next.Length); err != nil {
		return err
	}
	if err := a.state.Save(next); err != nil {
		return err
	}
	a.ledger, a.pending = next, false
	return nil
}

func (a *appender) Write(lines []byte) (int, error) {
	if !a.pending {
		opening, err := a.begin()
		if err != nil {
			return 0, err
		}
		if a.pending = true; a.compressor != nil {
			a.compressor.Reset(a.file)
		}
		if opening != nil {
			lines = slices.Concat(opening, lines)
		}
	}
	if a.compressor != nil {
		return a.compressor.Write(lines)
	}
	return a.file.Write(lines)
}

// begin follows the path if the file was moved away, and returns what must come before the next line.
func (a *appender) begin() (opening []byte, err error) {
	held, err := a.file.Stat()
	if err != nil {
		return nil, err
	}
	if named, _ := os.Stat(a.config.Path); !os.SameFile(held, named) || held.Size() != a.ledger.Length {
		a.ledger.Writing = false
		if err := errors.Join(a.file.Close(), a.attach()); err != nil {
			return nil, err
		}
	}
	if a.ledger.Began.IsZero() {
		a.ledger.Began = time.Now()
	}
	if a.file.size == 0 {
		return a.header, nil
	}
	last := []byte{0}
	if _, err := a.file.ReadAt(last, a.file.size-1); err != nil || a.compressor != nil || last[0] == '\n' {
		return nil, err
	}
	return []byte{'\n'}, nil
}

func (a *appender) full() bool {
	return a.config.Rotate.Size > 0 && a.file.size >= int64(a.config.Rotate.Size)
}

func (a *appender) commit(moved connectors.Positions) error {
	if a.pending && a.compressor != nil {
		if err := a.compressor.Close(); err != nil {
			return err
		}
	}
	every := a.config.Rotate.Every
	if a.full() || every > 0 && !a.ledger.Began.IsZero() && time.Since(a.ledger.Began) >= every {
		a.nextName()
	} else if len(moved) == 0 {
		return nil
	}
	a.ledger.Positions.Merge(moved)
	if err := a.save(); err != nil || !a.ledger.Renaming {
		return err
	}
	if err := errors.Join(a.file.Close(), a.finishRenaming()); err != nil {
		return err
	}
	return a.attach()
}

// nextName picks a number that no file has.
func (a *appender) nextName() {
	for a.ledger.Renaming = true; ; {
		a.ledger.Rotations++
		if _, err := os.Lstat(a.rotatedPath()); err != nil {
			return
		}
	}
}

func (a *appender) rotatedPath() string {
	path := a.config.Path
	stem := path[:len(path)-len(format.Compression(path))]
	stem = strings.TrimSuffix(stem, filepath.Ext(stem))
	return fmt.Sprintf("%s.%06d%s", stem, a.ledger.Rotations, path[len(stem):])
}

// finishRenaming can be repeated: no new file is begun until the ledger says that it is done.
func (a *appender) finishRenaming() error {
	if err := os.Rename(a.config.Path, a.rotatedPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := statefile.SyncFolder(filepath.Dir(a.config.Path)); err != nil {
		return err
	}
	a.ledger = ledger{Pipeline: a.ledger.Pipeline, Positions: a.ledger.Positions, Rotations: a.ledger.Rotations}
	return a.state.Save(a.ledger)
}

// Close cuts what was not committed. It goes by the saved ledger, since a commit may have failed halfway.
func (a *appender) Close() (err error) {
	if a.file != nil {
		var saved ledger
		if _, err = a.state.Load(&saved); err == nil && saved.Writing && !saved.Renaming {
			if saved.Writing = false; a.pending && a.file.size > saved.Length {
				err = errors.Join(a.file.Truncate(saved.Length), a.file.Sync())
			}
			if err == nil {
				err = a.state.Save(saved)
			}
		}
		_ = a.file.Close() // it is synced, or a failed rotation has closed it
	}
	err = errors.Join(err, a.state.Close())
	a.file, a.state, a.pending = nil, nil, false
	return err
}
