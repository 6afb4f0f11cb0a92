package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// Objects hold users' records, so nobody but the owner may read them.
const (
	fileMode   = 0o600
	folderMode = 0o700
)

// TempFolder is where a store on files prepares objects. A crash can leave some behind.
const TempFolder = ".tmp/"

// A folder is a [Store] on a local or mounted file system.
type folder struct {
	root string

	syncing sync.Mutex // so that no Sync returns while another still works on its files
	mu      sync.Mutex
	dirty   map[string]struct{} // files and folders that await Sync
}

func newFolder(root string) (*folder, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, not a folder", root)
	}
	return &folder{root: root, dirty: map[string]struct{}{}}, nil
}

func (f *folder) path(key string) (string, error) {
	if !filepath.IsLocal(key) {
		return "", fmt.Errorf("the key %q leads outside %s", key, f.root)
	}
	return filepath.Join(f.root, key), nil
}

// touched notes that path, and the entries that lead to it, await Sync.
func (f *folder) touched(path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for ; len(path) >= len(f.root) && path != filepath.Dir(path); path = filepath.Dir(path) {
		f.dirty[path] = struct{}{}
	}
}

// makeFolder creates dir and its parents. Those inside the root are synced with
// the objects in them, and the rest here.
func (f *folder) makeFolder(dir string) error {
	err := os.Mkdir(dir, folderMode)
	if errors.Is(err, fs.ErrNotExist) {
		if err = f.makeFolder(filepath.Dir(dir)); err == nil {
			err = os.Mkdir(dir, folderMode)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err == nil && len(dir) <= len(f.root):
		return syncPath(filepath.Dir(dir))
	}
	return err
}

// inFolder runs do, which makes path, creating path's folder if that is missing.
func (f *folder) inFolder(path string, do func() error) error {
	err := do()
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := f.makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return do()
}

func (f *folder) Put(ctx context.Context, key string, parts ...[]byte) error {
	s := f.Spool(TempFolder + rand.Text())
	defer s.Abort()
	if err := s.Append(parts...); err != nil {
		return err
	}
	return s.Commit(ctx, key)
}

func (f *folder) Create(_ context.Context, key string, data []byte) error {
	path, err := f.path(key)
	if err != nil {
		return err
	}
	temp := &fileSpool{folder: f, key: TempFolder + rand.Text()}
	defer temp.Abort()
	if err := temp.Append(data); err != nil {
		return err
	}
	if err := syncPath(temp.path); err != nil {
		return err
	}
	err = f.inFolder(path, func() error { return linkExclusive(temp.path, path) })
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: %w", key, ErrExists)
	}
	for dir := path; err == nil && dir != f.root; {
		dir = filepath.Dir(dir)
		err = syncPath(dir)
	}
	return err
}

func (f *folder) Sync(context.Context) error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	f.mu.Lock()
	dirty := f.dirty
	f.dirty = map[string]struct{}{}
	f.mu.Unlock()

	// Flushing the whole file system also waits for other programs' writes, so
	// it pays only for many files.
	const many = 200
	if len(dirty) > many {
		if done, err := syncFileSystem(f.root); done {
			return err
		}
	}
	var g errgroup.Group
	g.SetLimit(32)
	for path := range dirty {
		g.Go(func() error {
			if err := syncPath(path); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	return g.Wait()
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = file.Sync(); errors.Is(err, syscall.EINVAL) {
		err = nil // some network file systems cannot sync a folder
	}
	return errors.Join(err, file.Close())
}

func readError(key string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w", key, ErrNotFound)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s: %w", key, ErrShort)
	case errors.Is(err, ErrTooLarge):
		return fmt.Errorf("%s: %w", key, err)
	}
	return err
}

func (f *folder) Get(_ context.Context, key string) ([]byte, error) {
	path, err := f.path(key)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, readError(key, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := readWhole(file, info.Size())
	return data, readError(key, err)
}

func (f *folder) ReadAt(_ context.Context, key string, p []byte, offset int64) error {
	path, err := f.path(key)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return readError(key, err)
	}
	_, err = file.ReadAt(p, offset)
	return errors.Join(readError(key, err), file.Close())
}

func (f *folder) List(ctx context.Context, folder string, limit int) ([]Entry, error) {
	if _, err := f.path("./" + folder); err != nil {
		return nil, err
	}
	return f.walk(ctx, nil, folder, limit)
}

func (f *folder) walk(ctx context.Context, entries []Entry, folder string, limit int) ([]Entry, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	names, err := sortedNames(filepath.Join(f.root, folder))
	if err != nil {
		return nil, err
	}
	before := len(entries)
	for _, name := range names {
		if limit > 0 && len(entries) >= limit {
			break
		}
		key := folder + strings.TrimSuffix(name, "/")
		info, err := os.Stat(filepath.Join(f.root, key))
		switch {
		case errors.Is(err, fs.ErrNotExist): // deleted or renamed meanwhile
			// The first keys must be those of one moment, and what replaced this one may sort before the rest.
			if _, err := os.Lstat(filepath.Join(f.root, key)); limit > 0 && errors.Is(err, fs.ErrNotExist) {
				return f.walk(ctx, entries[:before], folder, limit)
			}
		case err != nil:
			return nil, err
		case !info.IsDir():
			entries = append(entries, Entry{key, info.Size(), info.ModTime()})
		default:
			if entries, err = f.walk(ctx, entries, key+"/", limit); err != nil {
				return nil, err
			}
		}
	}
	return entries, nil
}

// sortedNames lists dir with a slash after each folder, so that keys sort as they do in a bucket.
func sortedNames(dir string) ([]string, error) {
	file, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	children, err := file.ReadDir(-1)
	names := make([]string, len(children))
	for i, child := range children {
		if names[i] = child.Name(); child.IsDir() {
			names[i] += "/"
		}
	}
	slices.Sort(names)
	return names, errors.Join(err, file.Close())
}

func (f *folder) Delete(_ context.Context, key string) error {
	path, err := f.path(key)
	if err != nil {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *folder) Close() error { return nil }
