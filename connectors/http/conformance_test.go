package http

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"lifeboat/connectors/conformance"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// post returns the answer's status, or 0 if there was none.
func post(ctx context.Context, url string, body []byte, headers ...string) int {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	req.Header.Set("Authorization", "Bearer sesame")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

func TestSourceConformance(t *testing.T) {
	conformance.Source{New: func(t *testing.T, values [][]byte) conformance.Origin {
		address := freeAddress(t)
		if last := len(values) - 1; values[last] == nil {
			values[last] = []byte("null")
		}
		return conformance.Origin{
			Settings: conformance.Settings{"type": "http", "listen": address, "token": "sesame"},
			Push: func(ctx context.Context) {
				for some := range slices.Chunk(values, 250) {
					for ctx.Err() == nil && post(ctx, "http://"+address, bytes.Join(some, []byte("\n")), "Content-Type", linesType) != http.StatusOK {
						time.Sleep(5 * time.Millisecond)
					}
				}
			},
		}
	}}.Run(t)
}

func TestSinkConformance(t *testing.T) {
	conformance.Sink{New: func(t *testing.T) conformance.Target {
		var mu sync.Mutex
		var stored [][]byte
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			var values []json.RawMessage
			if err := json.NewDecoder(req.Body).Decode(&values); err != nil {
				w.WriteHeader(http.StatusBadRequest)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, value := range values {
				stored = append(stored, value)
			}
		}))
		t.Cleanup(server.Close)
		return conformance.Target{Settings: conformance.Settings{"type": "http", "url": server.URL, "format": "json"}, Read: func() [][]byte {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(stored)
		}}
	}}.Run(t)
}
