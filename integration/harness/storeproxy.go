package harness

import (
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"
	"sync/atomic"
)

// StoreProxy stands before MinIO, counts requests and spoils some of them.
type StoreProxy struct {
	Addr string
	// BytesRead counts the bodies of the replies.
	Requests, BytesRead, Spoiled atomic.Int64

	mu     sync.Mutex
	oneIn  int
	random *rand.Rand
}

// The ways to spoil a request.
const (
	refuse = iota
	stall
	loseReply
	cutReply
	spoilings
)

// Proxy starts a proxy that spoils nothing yet.
func (s *S3) Proxy(t T) *StoreProxy {
	p := &StoreProxy{random: rand.New(rand.NewPCG(1, 2))}
	transport := &http.Transport{MaxIdleConnsPerHost: 64}
	forward := &httputil.ReverseProxy{
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
		// The Host header stays, since it is signed.
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", s.Addr },
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(forward, w, r) }))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	p.Addr = server.Listener.Addr().String()
	return p
}

// Spoil makes one request in n fail, stall, or take effect and lose all or half of its reply. 0 ends that.
func (p *StoreProxy) Spoil(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.oneIn = n
}

func (p *StoreProxy) fate() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.oneIn == 0 || p.random.IntN(p.oneIn) != 0 {
		return -1
	}
	p.Spoiled.Add(1)
	return p.random.IntN(spoilings)
}

func (p *StoreProxy) serve(forward http.Handler, w http.ResponseWriter, r *http.Request) {
	p.Requests.Add(1)
	switch fate := p.fate(); fate {
	case refuse:
		http.Error(w, "<Error><Code>InternalError</Code></Error>", http.StatusInternalServerError)
	case stall:
		_, _ = io.Copy(io.Discard, r.Body) // or the server would not notice the client leave
		<-r.Context().Done()
	case loseReply, cutReply:
		reply := httptest.NewRecorder()
		forward.ServeHTTP(reply, r)
		if fate == cutReply && reply.Body.Len() > 0 {
			for name, values := range reply.Header() {
				w.Header()[name] = values
			}
			w.WriteHeader(reply.Code)
			_, err := w.Write(reply.Body.Next(reply.Body.Len() / 2))
			_ = errors.Join(err, http.NewResponseController(w).Flush())
		}
		panic(http.ErrAbortHandler)
	default:
		forward.ServeHTTP(countingWriter{w, &p.BytesRead}, r)
	}
}

type countingWriter struct {
	http.ResponseWriter
	count *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.count.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}
