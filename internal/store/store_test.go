package store_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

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
		"s3:///prefix":           "no bucket",
		"file://relative/folder": "file:///absolute/path",
	} {
		if got := fmt.Sprint(store.Validate(location)); !strings.Contains(got, want) || strings.Contains(got, "hush") {
			t.Errorf("%q gives %q, want %q", location, got, want)
		}
	}
}

func TestRepliesAreJudgedByWhatTheySay(t *testing.T) {
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1"} {
		t.Setenv(name, value)
	}
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	}))
	defer server.Close()
	s, err := store.Open(t.Context(), "s3://bucket/some/prefix?region=x&use_path_style=true&timeout=500ms&endpoint="+server.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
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
