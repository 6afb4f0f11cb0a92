package store

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// An emulator refuses nothing, so refusals are tried here.
func TestGCSTellsRefusalsApart(t *testing.T) {
	var refusals atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimPrefix(r.URL.Path, "/storage/v1/b/b/o/p/") {
		case "forbidden":
			http.Error(w, "no access", http.StatusForbidden)
		case "a b?#%/c":
			if refusals.Add(1) <= tries {
				http.Error(w, "slow down", http.StatusTooManyRequests)
			} else {
				fmt.Fprint(w, "content")
			}
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	t.Setenv("STORAGE_EMULATOR_HOST", server.URL)
	s, err := Open(t.Context(), "gs://b/p", "")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if data, err := s.Get(t.Context(), "a b?#%/c"); string(data) != "content" {
		t.Errorf("got %q, %v", data, err)
	}
	if _, err := s.Get(t.Context(), "absent"); !errors.Is(err, ErrNotFound) {
		t.Errorf("an absent object gave %v", err)
	}
	if _, err := s.Get(t.Context(), "forbidden"); errors.Is(err, ErrNotFound) || errors.Is(err, ErrUnavailable) || !strings.Contains(fmt.Sprint(err), "no access") {
		t.Errorf("a refusal gave %v", err)
	}
	if _, err := s.List(t.Context(), "", 0); !strings.Contains(fmt.Sprint(err), "bucket does not exist") {
		t.Errorf("an absent bucket gave %v", err)
	}
}
