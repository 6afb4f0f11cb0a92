// Package store keeps immutable objects in a folder or a bucket.
//
// An object appears whole or not at all. [Store.Create] is atomic between
// processes, which is the only coordination that its users need. Keys are
// slash-separated and relative to the URL that the store was opened with.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

// MaxWhole is the size of the largest object that is read whole.
const MaxWhole = 256 << 20

var (
	// ErrNotFound means that no object has the key.
	ErrNotFound = errors.New("no such object")
	// ErrExists means that Create found its key taken, perhaps by an earlier
	// try of the same call whose reply was lost.
	ErrExists = errors.New("the object already exists")
	// ErrShort means that an object ends before the range that was asked for.
	ErrShort = errors.New("the object is cut short")
	// ErrTooLarge means that Get was asked for an object of more than MaxWhole bytes.
	ErrTooLarge = fmt.Errorf("the object is larger than %d MiB", MaxWhole>>20)
	// ErrUnavailable means that several tries failed in a way that may pass.
	ErrUnavailable = errors.New("the store is unavailable")
)

// A Store is a flat set of objects. It is safe for concurrent use.
type Store interface {
	// Put stores the parts as one object, which is durable after the next Sync.
	Put(ctx context.Context, key string, parts ...[]byte) error
	// Sync makes everything that was Put or spooled before it durable.
	Sync(ctx context.Context) error
	// Create durably stores an object unless the key is taken.
	Create(ctx context.Context, key string, data []byte) error
	// Get returns a whole object.
	Get(ctx context.Context, key string) ([]byte, error)
	// ReadAt fills p from an object, starting at offset.
	ReadAt(ctx context.Context, key string, p []byte, offset int64) error
	// List returns the objects at any depth below a folder, which ends in a
	// slash, in order of key. A positive limit keeps only the first so many.
	List(ctx context.Context, folder string, limit int) ([]Entry, error)
	// Delete removes an object if it is there.
	Delete(ctx context.Context, key string) error
	// Close releases connections.
	Close() error
}

// An Entry is one object in a listing.
type Entry struct {
	Key      string
	Size     int64
	Modified time.Time
}

// A Spooler is a [Store] that takes an object piece by piece without holding it in memory.
type Spooler interface {
	// Spool begins an object under a provisional key, which listings show.
	Spool(key string) Spool
}

// A Spool is an object being written. It is not safe for concurrent use.
type Spool interface {
	// Append adds the parts, which the caller may reuse afterwards.
	Append(parts ...[]byte) error
	// Commit gives the object its final key, in the same folder. It is durable after the next Sync.
	Commit(ctx context.Context, key string) error
	// Abort discards the object.
	Abort()
}

// Open connects to a folder path or a file://, s3://, gs:// or azblob:// URL,
// where a path after the bucket is a prefix. A relative path starts at dir.
func Open(ctx context.Context, location, dir string) (Store, error) {
	u, err := parse(location)
	if err != nil {
		return nil, err
	}
	if u.Scheme != "file" {
		return openBucket(ctx, u)
	}
	path := filepath.FromSlash(u.Path)
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return newFolder(path)
}

// Validate reports what is wrong with a location, without any I/O.
func Validate(location string) error {
	_, err := parse(location)
	return err
}

// Display returns a location without the parts that may hold secrets.
func Display(location string) string {
	scheme, rest, isURL := strings.Cut(location, "://")
	if !isURL {
		return location
	}
	rest, _, _ = strings.Cut(rest, "?")
	if scheme != "file" {
		rest = rest[strings.LastIndex(rest, "@")+1:]
	}
	return scheme + "://" + rest
}

func parse(location string) (*url.URL, error) {
	if location == "" {
		return nil, errors.New("the location is empty; give a folder or a URL such as s3://bucket/prefix")
	}
	if !strings.Contains(location, "://") {
		return &url.URL{Scheme: "file", Path: location}, nil
	}
	u, err := url.Parse(location)
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid URL", Display(location))
	}
	switch u.Scheme {
	case "file":
		if u.Host == "." {
			u.Path = "." + u.Path
		} else if u.Host != "" && u.Host != "localhost" || u.Path == "" {
			return nil, fmt.Errorf("%s names no folder; write file:///absolute/path, or just the path", Display(location))
		}
	case "s3", "gs", "azblob":
		if u.User != nil {
			return nil, fmt.Errorf("%s holds credentials; give them in the provider's environment variables instead", Display(location))
		}
		if u.Host == "" {
			return nil, fmt.Errorf("%s names no bucket", Display(location))
		}
		if u.Scheme == "s3" && strings.HasSuffix(u.Host, "--x-s3") {
			return nil, fmt.Errorf("%s is a directory bucket, which does not list objects in order; use a general purpose bucket", Display(location))
		}
	default:
		return nil, fmt.Errorf("%s: unknown scheme; use a folder path, file://, s3://, gs:// or azblob://", Display(location))
	}
	return u, nil
}

// readWhole reads an object that states a size, which is negative if it is not known.
func readWhole(r io.Reader, size int64) ([]byte, error) {
	if size > MaxWhole {
		return nil, ErrTooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, max(size, 0)+bytes.MinRead))
	n, err := data.ReadFrom(io.LimitReader(r, MaxWhole+1))
	if n > MaxWhole {
		return nil, ErrTooLarge
	}
	return data.Bytes(), err
}

// Size returns the total length of parts.
func Size(parts [][]byte) (n int) {
	for _, p := range parts {
		n += len(p)
	}
	return n
}
