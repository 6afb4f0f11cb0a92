package store

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
)

// A bucket is a [Store] in a cloud, whose every request is timed out and retried.
type bucket struct {
	blobs   *blob.Bucket
	prefix  string
	retrier retrier
	upload  func(ctx context.Context, key string, parts [][]byte, exclusive bool) error
	remove  func(ctx context.Context, key string) error
}

func openBucket(ctx context.Context, u *url.URL) (Store, error) {
	name := Display(u.String())
	b := &bucket{retrier: retrier{store: name, timeout: defaultTimeout}}
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		b.prefix = prefix + "/"
	}
	query := u.Query()
	if query.Has("timeout") {
		timeout, err := time.ParseDuration(query.Get("timeout"))
		if err != nil || timeout <= 0 {
			return nil, fmt.Errorf("%s: timeout must be a duration such as 30s", name)
		}
		b.retrier.timeout = timeout
	}
	b.prefix += query.Get("prefix")
	query.Del("timeout")
	query.Del("prefix")
	if u.Scheme == "gs" {
		return openGCS(ctx, u.Host, query, b.prefix, b.retrier)
	}
	bare := url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: query.Encode()}

	var err error
	// The opener that gocloud shares is changed by each URL, without a lock.
	open := new(s3blob.URLOpener).OpenBucketURL
	if u.Scheme != "s3" {
		open = blob.DefaultURLMux().OpenBucketURL
	}
	// Credentials that renew themselves keep this context.
	if b.blobs, err = open(context.WithoutCancel(ctx), &bare); err != nil {
		return nil, fmt.Errorf("open %s: %s", name, strings.ReplaceAll(err.Error(), bare.String(), name))
	}
	b.remove = b.removePortably
	b.tuneAzure()
	return b, b.tuneS3(ctx, u.Host, query)
}

// escaped reports whether gocloud, which does the reading, knows an object by another key in any cloud.
func escaped(key string) bool {
	return strings.Contains(key, "../") || strings.ContainsFunc(key, unicode.IsControl)
}

func md5Of(parts [][]byte) []byte {
	sum := md5.New()
	for _, part := range parts {
		sum.Write(part)
	}
	return sum.Sum(nil)
}

// uploadPortably serves the keys that gocloud escapes, at the cost of a copy.
func (b *bucket) uploadPortably(ctx context.Context, key string, parts [][]byte, exclusive bool) error {
	return b.blobs.Upload(ctx, key, newPartsReader(parts), &blob.WriterOptions{
		ContentType: contentType, ContentMD5: md5Of(parts), IfNotExist: exclusive, BufferSize: Size(parts) + 1, MaxConcurrency: 1,
	})
}

func (b *bucket) removePortably(ctx context.Context, key string) error {
	return b.blobs.Delete(ctx, key)
}

const contentType = "application/octet-stream"

func (b *bucket) Put(ctx context.Context, key string, parts ...[]byte) error {
	return b.retrier.do(ctx, "write", key, Size(parts), func(ctx context.Context) error {
		return b.upload(ctx, b.prefix+key, parts, false)
	})
}

func (b *bucket) Create(ctx context.Context, key string, data []byte) error {
	return b.retrier.do(ctx, "write", key, len(data), func(ctx context.Context) error {
		err := b.upload(ctx, b.prefix+key, [][]byte{data}, true)
		if apiCode(err) == "BlobAlreadyExists" || httpStatus(err) == http.StatusPreconditionFailed {
			return ErrExists
		}
		return err
	})
}

func (b *bucket) Sync(context.Context) error { return nil }

// absence tells a missing object from a missing bucket.
func absence(err error) error {
	if httpStatus(err) == http.StatusNotFound && !bucketMissing(err) {
		return ErrNotFound
	}
	return err
}

func (b *bucket) Get(ctx context.Context, key string) (data []byte, err error) {
	// The size is learnt from the first reply, and a later try gets time to match.
	size := 0
	err = b.retrier.doSized(ctx, "read", key, &size, func(ctx context.Context) error {
		r, err := b.blobs.NewReader(ctx, b.prefix+key, nil)
		if err != nil {
			return absence(err)
		}
		size = int(r.Size())
		data, err = readWhole(r, r.Size())
		return errors.Join(err, r.Close())
	})
	return data, err
}

func (b *bucket) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return b.retrier.do(ctx, "read", key, len(p), func(ctx context.Context) error {
		r, err := b.blobs.NewRangeReader(ctx, b.prefix+key, offset, int64(len(p)), nil)
		if httpStatus(err) == http.StatusRequestedRangeNotSatisfiable {
			return ErrShort
		} else if err != nil {
			return absence(err)
		}
		if err = ErrShort; r.Size() >= offset+int64(len(p)) {
			_, err = io.ReadFull(r, p)
		}
		return errors.Join(err, r.Close())
	})
}

func (b *bucket) List(ctx context.Context, folder string, limit int) (entries []Entry, err error) {
	options := &blob.ListOptions{Prefix: b.prefix + folder}
	for token := blob.FirstPageToken; len(token) > 0 && (limit <= 0 || len(entries) < limit); {
		size := 1000
		if limit > 0 {
			size = min(size, limit-len(entries))
		}
		err := b.retrier.do(ctx, "list", folder, 0, func(ctx context.Context) error {
			page, next, err := b.blobs.ListPage(ctx, token, size, options)
			if err != nil {
				return err
			}
			for _, o := range page {
				if !strings.HasSuffix(o.Key, "/") { // consoles make such keys to stand for folders
					entries = append(entries, Entry{strings.TrimPrefix(o.Key, b.prefix), o.Size, o.ModTime})
				}
			}
			token = next
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	err := b.retrier.do(ctx, "delete", key, 0, func(ctx context.Context) error {
		return absence(b.remove(ctx, b.prefix+key))
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (b *bucket) Close() error { return b.blobs.Close() }

// partsReader reads several slices as one, without joining them.
type partsReader [][]byte

func newPartsReader(parts [][]byte) *io.SectionReader {
	return io.NewSectionReader(partsReader(parts), 0, int64(Size(parts)))
}

func (parts partsReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for _, part := range parts {
		if offset >= int64(len(part)) {
			offset -= int64(len(part))
			continue
		}
		n += copy(p[n:], part[offset:])
		if offset = 0; n == len(p) {
			return n, nil
		}
	}
	return n, io.EOF
}
