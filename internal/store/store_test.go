package store_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"lifeboat/internal/store"
	"lifeboat/internal/store/storetest"
)

func TestFolder(t *testing.T) {
	root := filepath.Join(t.TempDir(), "new", "100% odd?#")
	storetest.Run(t, root)
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && (info.Mode().Perm()&0o077 != 0 || strings.Contains(path, store.TempFolder)) {
			t.Errorf("%s is left with the mode %s", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	s, _ := store.Open(t.Context(), "file://"+t.TempDir(), "")
	if err := s.Put(t.Context(), "../outside", []byte("x")); err == nil {
		t.Error("a key led outside the folder")
	}
}

func TestBadLocationsAreNamedWithoutTheirSecrets(t *testing.T) {
	for location, want := range map[string]string{
		"":                       "empty",
		"ftp://host/x?sig=hush":  "unknown scheme",
		"s3://id:hush@bucket":    "environment variables",
		"s3://id:hush/x@bucket":  "not a valid URL",
		"s3://b--use1-az4--x-s3": "directory bucket",
		"s3:///prefix":           "no bucket",
		"file://relative/folder": "file:///absolute/path",
	} {
		if got := fmt.Sprint(store.Validate(location)); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%q gives %q, want %q", location, got, want)
		}
	}
}

// fakeS3 opens a bucket on a server that handler stands for.
func fakeS3(t *testing.T, options string, handler http.HandlerFunc) store.Store {
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1"} {
		t.Setenv(name, value)
	}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return open(t, "s3://bucket/some/prefix?region=x&use_path_style=true&endpoint="+server.URL+options)
}

func open(t *testing.T, location string) store.Store {
	s, err := store.Open(t.Context(), location, "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestRepliesAreJudgedByWhatTheySay(t *testing.T) {
	var requests atomic.Int32
	s := fakeS3(t, "&timeout=500ms", func(w http.ResponseWriter, r *http.Request) {
		code := filepath.Base(r.URL.Path)
		switch status := map[string]int{"NoSuchKey": 404, "NoSuchBucket": 404, "AccessDenied": 403, "SlowDown": 503}[code]; {
		case status != 0:
			w.WriteHeader(status)
			fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
		case requests.Add(1) == 1:
			<-r.Context().Done()
		default:
			fmt.Fprint(w, r.URL.Path)
		}
	})
	if data, err := s.Get(t.Context(), "stalls"); string(data) != "/bucket/some/prefix/stalls" {
		t.Errorf("after a stall: %q, %v", data, err)
	}
	for key, want := range map[string]error{"NoSuchKey": store.ErrNotFound, "SlowDown": store.ErrUnavailable, "NoSuchBucket": nil, "AccessDenied": nil} {
		_, err := s.Get(t.Context(), key)
		for _, kind := range []error{store.ErrNotFound, store.ErrUnavailable} {
			if err == nil || errors.Is(err, kind) != errors.Is(want, kind) {
				t.Errorf("%s gives %v", key, err)
			}
		}
	}
}

func TestS3ListsPastEmptyPagesAndReadsAgainWhenCutOff(t *testing.T) {
	var reads atomic.Int32
	s := fakeS3(t, "", func(w http.ResponseWriter, r *http.Request) {
		const page = "<ListBucketResult>%s</ListBucketResult>"
		switch query := r.URL.Query(); {
		case query.Has("continuation-token"):
			fmt.Fprintf(w, page, "<Contents><Key>some/prefix/a/1</Key><Size>4</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>")
		case query.Has("list-type"): // as where a page's worth of keys have delete markers
			fmt.Fprintf(w, page, "<IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>")
		case strings.HasSuffix(r.URL.Path, "huge"):
			w.Header().Set("Content-Length", "99999999999")
		default:
			w.Header().Set("Content-Length", "4")
			fmt.Fprint(w, "data"[:4-reads.Add(1)%2])
		}
	})
	if entries, err := s.List(t.Context(), "a/", 1); len(entries) != 1 {
		t.Errorf("listed %v, %v", entries, err)
	}
	p := make([]byte, 4)
	if data, err := s.Get(t.Context(), "a/1"); errors.Join(err, s.ReadAt(t.Context(), "a/1", p, 0)) != nil || string(data)+string(p) != "datadata" {
		t.Errorf("read %q and %q, %v", data, p, err)
	}
	if _, err := s.Get(t.Context(), "huge"); !errors.Is(err, store.ErrTooLarge) {
		t.Errorf("a huge object gave %v", err)
	}
}

func TestEveryUploadToS3HasAChecksum(t *testing.T) {
	for options, header := range map[string]string{"": "X-Amz-Checksum-Crc32", "&request_checksum_calculation=when_required": "Content-Md5"} {
		var requests atomic.Int32
		s := fakeS3(t, options, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get(header) == "" || r.Header.Get("If-None-Match") != "*" {
				t.Errorf("with %q the headers are %v", options, r.Header)
			}
			if requests.Add(1) == 1 { // S3's answer while another conditional write is under way
				http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
			} else {
				http.Error(w, "<Error><Code>PreconditionFailed</Code></Error>", http.StatusPreconditionFailed)
			}
		})
		if err := s.Create(t.Context(), "key", []byte("data")); !errors.Is(err, store.ErrExists) {
			t.Errorf("with %q a lost race gave %v", options, err)
		}
	}
}

func TestAzureGetsAChecksumAndErrorsShowNoToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.Method == http.MethodGet:
			panic(http.ErrAbortHandler)
		case r.Method == http.MethodDelete:
			w.Header().Set("X-Ms-Error-Code", "BlobImmutableDueToPolicy")
		case r.Header.Get("Content-Md5")+r.Header.Get("X-Ms-Blob-Content-Md5") != "" && r.Header.Get("If-None-Match") == "*" && !r.URL.Query().Has("comp"):
			w.Header().Set("X-Ms-Error-Code", "BlobAlreadyExists")
		}
		w.WriteHeader(http.StatusConflict)
	}))
	defer server.Close()
	for name, value := range map[string]string{
		"ACCOUNT": "account", "KEY": "", "CONNECTION_STRING": "", "SAS_TOKEN": "sv=1&sig=hush",
		"DOMAIN": server.Listener.Addr().String(), "PROTOCOL": "http", "IS_LOCAL_EMULATOR": "true",
	} {
		t.Setenv("AZURE_STORAGE_"+name, value)
	}
	s, ctx := open(t, "azblob://container"), policy.WithRetryOptions(t.Context(), policy.RetryOptions{MaxRetries: -1})
	for _, key := range []string{"key", "100%"} {
		if err := s.Create(ctx, key, make([]byte, 5<<20)); !errors.Is(err, store.ErrExists) {
			t.Errorf("a large conditional write of %s gave %v", key, err)
		}
	}
	if err := s.Delete(ctx, "key"); err == nil || errors.Is(err, store.ErrUnavailable) || strings.Contains(err.Error(), "hush") {
		t.Errorf("deleting a locked blob gave %v", err)
	}
	if _, err := s.Get(ctx, "key"); !errors.Is(err, store.ErrUnavailable) || strings.Contains(err.Error(), "hush") {
		t.Errorf("a lost connection gave %v", err)
	}
}
