package file

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"lifeboat/connectors/format"
)

// An inode is a file's identity through renames. The device is left out
// because its number can change when a volume is mounted again.
type inode uint64

// A stamp changes whenever a file's content does.
type stamp struct {
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
}

// An entry is a file as it was seen at one moment.
type entry struct {
	path  string
	inode inode
	stamp stamp
}

func newEntry(path string, info fs.FileInfo) entry {
	return entry{path, inode(info.Sys().(*syscall.Stat_t).Ino), stamp{info.Size(), info.ModTime().UnixNano()}}
}

// look returns the plain files among paths that are there.
func look(paths []string) (entries []entry, err error) {
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		} else if err == nil && info.Mode().IsRegular() {
			entries = append(entries, newEntry(path, info))
		}
	}
	return entries, nil
}

var rotatedName = regexp.MustCompile(`^(.*\.[A-Za-z]+)[._-]\d[\d._-]*$|^([^.]+)\.\d+$`)

// family returns the path that a rotated file had at first: app.log for app.log.2.gz or app.log-20260301.
func family(path string) string {
	dir, name := filepath.Split(path[:len(path)-len(format.Compression(path))])
	if m := rotatedName.FindStringSubmatch(name); m != nil {
		name = m[1] + m[2]
	}
	return dir + name
}

// openAt returns a file's text from a place on, having checked that it is the text which that place is in.
func openAt(file *os.File, e entry, place *format.Place) (io.ReadCloser, error) {
	raw := io.NewSectionReader(file, 0, e.stamp.Size)
	if format.Compression(e.path) == "" || e.stamp.Size == 0 {
		return io.NopCloser(raw), place.Reach(raw)
	}
	text, err := format.Decompress(e.path, raw)
	if err != nil {
		return nil, err
	}
	if err := place.Reach(text); err != nil {
		return nil, errors.Join(err, text.Close())
	}
	return text, nil
}

// holds reports why the file is not the one that a place is in, or nil.
func (e entry) holds(place *format.Place) error {
	file, err := os.Open(e.path)
	if err != nil {
		return err
	}
	defer file.Close()
	text, err := openAt(file, e, place)
	if err != nil {
		return err
	}
	return text.Close()
}

// startsOff reports whether all that the file holds so far is the start of another, plain one.
func (e entry) startsOff(original entry) bool {
	file, err := os.Open(e.path)
	if err != nil {
		return false
	}
	defer file.Close()
	whole, err := os.Open(original.path)
	if err != nil {
		return false
	}
	defer whole.Close()
	ours, theirs := sha256.New(), sha256.New()
	var n int64
	text, err := openAt(file, e, new(format.Place))
	if err == nil {
		defer text.Close()
		n, err = io.Copy(ours, text)
	}
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // it may still be being compressed
		return false
	}
	_, err = io.CopyN(theirs, whole, n)
	return err == nil && bytes.Equal(ours.Sum(nil), theirs.Sum(nil))
}

func differs(err error) bool {
	return errors.Is(err, format.ErrOtherText) || errors.Is(err, format.ErrShortText)
}
