package webhook

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"lifeboat/internal/config"
	"lifeboat/internal/engine"
)

func TestNoticesArriveInOrderDespiteAFailure(t *testing.T) {
	var calls atomic.Int64
	bodies := make(chan map[string]string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body map[string]string
		if calls.Add(1) == 1 || r.Header.Get("Authorization") != "key" || json.NewDecoder(r.Body).Decode(&body) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		bodies <- body
	}))
	defer server.Close()
	s, hook := Start(slog.New(slog.DiscardHandler)), &config.Webhook{URL: server.URL, Headers: map[string]string{"Authorization": "key"}}
	s.Send(hook, engine.Notice{Event: "failed", Pipeline: "a", Message: "<!channel>"})
	s.Send(nil, engine.Notice{Event: "unheard"})
	s.Send(hook, engine.Notice{Event: "recovered", Pipeline: "a"})
	s.Close(t.Context())
	if len(bodies) != 2 {
		t.Fatalf("%d notices arrived", len(bodies))
	}
	first, second := <-bodies, <-bodies
	if got := []string{first["event"], first["message"], second["event"]}; !slices.Equal(got, []string{"failed", "<!channel>", "recovered"}) {
		t.Errorf("got %q", got)
	}
	if !strings.HasSuffix(first["text"], "a: failed: &lt;!channel&gt;") {
		t.Errorf("the text is %q", first["text"])
	}
}

func TestAnErrorDoesNotQuoteTheURL(t *testing.T) {
	refusing, closed := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(nil)
	defer refusing.Close()
	closed.Close()
	for url, wantAgain := range map[string]bool{refusing.URL: false, closed.URL: true} {
		again, err := delivery{hook: &config.Webhook{URL: url + "/hunter2"}}.post(t.Context(), nil)
		if err == nil || strings.Contains(err.Error(), "hunter2") || again != wantAgain {
			t.Errorf("got %t, %v", again, err)
		}
	}
}
