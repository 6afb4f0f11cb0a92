package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	storage "google.golang.org/api/storage/v1"
)

// A Mover is a [Store] that can give an object another key without its bytes passing through the caller.
type Mover interface {
	// Move does that, durably after the next Sync. After a failure the object may have both keys.
	Move(ctx context.Context, from, to string, size int) error
}

// Move gives an object another key, by the cheapest means that s has. Two callers may make
// the same move at once, and the later may then get [ErrNotFound].
func Move(ctx context.Context, s Store, from, to string, size int) error {
	if mover, ok := s.(Mover); ok {
		return mover.Move(ctx, from, to, size)
	}
	data, err := s.Get(ctx, from)
	if err == nil {
		err = s.Put(ctx, to, data)
	}
	if err == nil {
		err = s.Sync(ctx)
	}
	if err != nil {
		return err
	}
	return s.Delete(ctx, from)
}

func (f *folder) Move(_ context.Context, from, to string, _ int) error {
	oldPath, oldErr := f.path(from)
	newPath, newErr := f.path(to)
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	err := f.inFolder(newPath, func() error { return os.Rename(oldPath, newPath) })
	if err == nil || errors.Is(err, fs.ErrNotExist) { // whoever moved it may have died before syncing
		f.touched(newPath)
	}
	return readError(from, err)
}

func (b *bucket) Move(ctx context.Context, from, to string, size int) error {
	err := b.retrier.do(ctx, "copy", from, size, func(ctx context.Context) error {
		return absence(b.blobs.Copy(ctx, b.prefix+to, b.prefix+from, &blob.CopyOptions{BeforeCopy: escapeSpaces}))
	})
	if err != nil {
		return err
	}
	return b.Delete(ctx, from)
}

func (g *gcs) Move(ctx context.Context, from, to string, size int) error {
	err := g.retrier.do(ctx, "copy", from, size, func(ctx context.Context) error {
		_, err := g.objects.Copy(g.bucket, g.prefix+from, g.bucket, g.prefix+to, &storage.Object{ContentType: contentType}).Context(ctx).Do()
		return absence(err)
	})
	if err != nil {
		return err
	}
	return g.Delete(ctx, from)
}

// escapeSpaces mends the source of an S3 copy, in which gocloud writes a space as the plus sign that MinIO takes literally.
func escapeSpaces(as func(any) bool) error {
	var input *s3.CopyObjectInput
	if as(&input) {
		input.CopySource = new(strings.ReplaceAll(*input.CopySource, "+", "%20"))
	}
	return nil
}
