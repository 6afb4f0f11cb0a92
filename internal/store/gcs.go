package store

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	storage "google.golang.org/api/storage/v1"
)

// A gcs is a [Store] in Google Cloud Storage, through Google's generated JSON
// client. gocloud's driver links the gRPC one too, whose tables every process
// would then build as it starts.
type gcs struct {
	objects        *storage.ObjectsService
	bucket, prefix string
	retrier        retrier
}

func openGCS(ctx context.Context, bucket string, query url.Values, prefix string, r retrier) (*gcs, error) {
	for name := range query {
		if name != "anonymous" && name != "universe_domain" {
			return nil, fmt.Errorf("open %s: the options of a gs:// URL are anonymous, universe_domain, prefix and timeout", r.store)
		}
	}
	options := []option.ClientOption{option.WithTelemetryDisabled(), option.WithUniverseDomain(cmp.Or(query.Get("universe_domain"), "googleapis.com"))}
	emulator := strings.TrimRight(os.Getenv("STORAGE_EMULATOR_HOST"), "/")
	if anonymous, _ := strconv.ParseBool(query.Get("anonymous")); anonymous || emulator != "" {
		options = append(options, option.WithoutAuthentication())
	}
	if emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		options = append(options, option.WithEndpoint(emulator+"/storage/v1/"))
	}
	// Credentials that renew themselves keep this context.
	service, err := storage.NewService(context.WithoutCancel(ctx), options...)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", r.store, err)
	}
	return &gcs{service.Objects, bucket, prefix, r}, nil
}

var errNoBucket = errors.New("no such bucket")

// ofBucket reads the error of a request that only a missing bucket could fail to find.
func ofBucket(err error) error {
	if httpStatus(err) == http.StatusNotFound {
		return errNoBucket
	}
	return err
}

// upload sends the object's checksum with it, so that the store refuses one that was damaged on the way.
func (g *gcs) upload(ctx context.Context, key string, parts [][]byte, exclusive bool) error {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), part)
	}
	object := &storage.Object{Name: g.prefix + key, ContentType: contentType, Crc32c: base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))}
	return g.retrier.do(ctx, "write", key, Size(parts), func(ctx context.Context) error {
		// Without chunks the parts are sent as they are, in one request.
		call := g.objects.Insert(g.bucket, object).Media(newPartsReader(parts), googleapi.ContentType(contentType), googleapi.ChunkSize(0))
		if exclusive {
			call.IfGenerationMatch(0)
		}
		_, err := call.Context(ctx).Do()
		if httpStatus(err) == http.StatusPreconditionFailed {
			return ErrExists
		}
		return ofBucket(err)
	})
}

func (g *gcs) Put(ctx context.Context, key string, parts ...[]byte) error {
	return g.upload(ctx, key, parts, false)
}

func (g *gcs) Create(ctx context.Context, key string, data []byte) error {
	return g.upload(ctx, key, [][]byte{data}, true)
}

func (g *gcs) Sync(context.Context) error { return nil }

func (g *gcs) Get(ctx context.Context, key string) (data []byte, err error) {
	size := 0
	err = g.retrier.doSized(ctx, "read", key, &size, func(ctx context.Context) error {
		resp, err := g.objects.Get(g.bucket, g.prefix+key).Context(ctx).Download()
		if err != nil {
			return absence(err)
		}
		defer resp.Body.Close()
		size = int(max(resp.ContentLength, 0))
		data, err = readWhole(resp.Body, resp.ContentLength)
		return err
	})
	return data, err
}

func (g *gcs) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	return g.retrier.do(ctx, "read", key, len(p), func(ctx context.Context) error {
		call := g.objects.Get(g.bucket, g.prefix+key).Context(ctx)
		call.Header().Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1))
		resp, err := call.Download()
		if httpStatus(err) == http.StatusRequestedRangeNotSatisfiable {
			return ErrShort
		} else if err != nil {
			return absence(err)
		}
		defer resp.Body.Close()
		switch {
		case resp.StatusCode != http.StatusPartialContent && offset > 0:
			return errors.New("the store sent the whole object in place of a range")
		case resp.ContentLength >= 0 && resp.ContentLength < int64(len(p)):
			return ErrShort
		}
		_, err = io.ReadFull(resp.Body, p)
		return err
	})
}

func (g *gcs) List(ctx context.Context, folder string, limit int) (entries []Entry, err error) {
	call := g.objects.List(g.bucket).Prefix(g.prefix+folder).Fields("nextPageToken", "items(name,size,updated)")
	for {
		if limit > 0 {
			call.MaxResults(int64(limit - len(entries)))
		}
		var page *storage.Objects
		if err := g.retrier.do(ctx, "list", folder, 0, func(ctx context.Context) (err error) {
			page, err = call.Context(ctx).Do()
			return ofBucket(err)
		}); err != nil {
			return nil, err
		}
		for _, o := range page.Items {
			modified, err := time.Parse(time.RFC3339, o.Updated)
			if err != nil {
				return nil, fmt.Errorf("list %s in %s: %w", folder, g.retrier.store, err)
			}
			if !strings.HasSuffix(o.Name, "/") { // consoles make such keys to stand for folders
				entries = append(entries, Entry{strings.TrimPrefix(o.Name, g.prefix), int64(o.Size), modified})
			}
		}
		if call.PageToken(page.NextPageToken); page.NextPageToken == "" || limit > 0 && len(entries) >= limit {
			return entries, nil
		}
	}
}

func (g *gcs) Delete(ctx context.Context, key string) error {
	err := g.retrier.do(ctx, "delete", key, 0, func(ctx context.Context) error {
		return absence(g.objects.Delete(g.bucket, g.prefix+key).Context(ctx).Do())
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (g *gcs) Close() error { return nil }
