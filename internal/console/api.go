package console

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"lifeboat/internal/engine"
)

// An endpoint answers a request with a value to send as JSON.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if value, err := e(r); err != nil {
		writeError(w, err)
	} else {
		writeJSON(w, http.StatusOK, value)
	}
}

// A Refusal is the body of every answer that is not a success.
type Refusal struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (r *Refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

func refusing(status int, message string) endpoint {
	return func(*http.Request) (any, error) { return nil, &Refusal{status, message} }
}

// writeError blames a cluster or a bucket for any error that is not a refusal.
func writeError(w http.ResponseWriter, err error) {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		refusal = &Refusal{http.StatusBadGateway, err.Error()}
	}
	writeJSON(w, refusal.Status, refusal)
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // the client has gone
}

func (s *Server) getStatus(r *http.Request) (any, error) {
	status := s.status(r.Context())
	for i := range status.Pipelines {
		status.Pipelines[i].Samples = s.samples.last(status.Pipelines[i].Name, 60)
	}
	return status, nil
}

func (s *Server) pipeline(r *http.Request) (*Pipeline, error) {
	name, all := r.PathValue("name"), s.status(r.Context()).Pipelines
	if i := slices.IndexFunc(all, func(p Pipeline) bool { return p.Name == name }); i >= 0 {
		return &all[i], nil
	}
	return nil, refuse(http.StatusNotFound, "this daemon runs no pipeline named %.130q", name)
}

func (s *Server) getPipeline(r *http.Request) (any, error) {
	p, err := s.pipeline(r)
	if err != nil {
		return nil, err
	}
	p.Samples = s.samples.last(p.Name, keptSamples)
	return struct {
		*Pipeline
		engine.History
		Now time.Time `json:"now"`
	}{p, s.Daemon.History(p.Name), time.Now()}, nil
}

func (s *Server) postAction(r *http.Request) (any, error) {
	p, err := s.pipeline(r)
	if err != nil {
		return nil, err
	}
	action := engine.Action(r.PathValue("action"))
	if !slices.Contains(engine.Actions, action) {
		return nil, refuse(http.StatusNotFound, "the actions are pause, resume and run")
	}
	if err := s.Daemon.Control(p.Name, action); err != nil {
		return nil, refuse(http.StatusConflict, "%v", err)
	}
	s.Log.Info("asked through the API", "pipeline", p.Name, "action", action, "from", r.RemoteAddr)
	return s.pipeline(r)
}
