package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"lifeboat/backup"
)

// shownSnapshots is a day of a continuous backup's, or years of a nightly one's.
const shownSnapshots = 1500

func (s *Server) loadSnapshots(ctx context.Context, pipeline string) ([]backup.SnapshotInfo, error) {
	cfg := s.Daemon.Current()
	settings := cfg.Pipelines[pipeline]
	if settings == nil {
		return nil, errors.New("a reload has removed the pipeline")
	}
	repo, err := backup.Open(ctx, backup.Location{URL: settings.Sink.Text("url"), Dir: cfg.Dir})
	if errors.Is(err, backup.ErrNoRepository) {
		return []backup.SnapshotInfo{}, nil
	} else if err != nil {
		return nil, err
	}
	defer repo.Close()
	all, err := repo.Snapshots(ctx)
	return slices.DeleteFunc(all, func(info backup.SnapshotInfo) bool { return info.Pipeline != pipeline }), err
}

func (s *Server) getSnapshots(r *http.Request) (any, error) {
	p, err := s.pipeline(r)
	if err != nil {
		return nil, err
	}
	if p.Sink.Type != "backup" {
		return nil, refuse(http.StatusNotFound, "%s is not a backup", p.Name)
	}
	// A listing reads the whole catalog, so even a busy backup's is reused for a while.
	const reusedFor = 10 * time.Second
	since := p.LastSuccess
	if floor := time.Now().Add(-reusedFor); since.After(floor) && p.Schedule == "" {
		since = floor
	}
	all, err := s.snapshots.get(r.Context(), p.Name, since)
	return struct {
		Total     int                   `json:"total"`
		Snapshots []backup.SnapshotInfo `json:"snapshots"`
		Drills    []Drill               `json:"drills"`
	}{len(all), tail(all, shownSnapshots), append([]Drill{}, s.drills(s.Daemon.Overview())[p.Name]...)}, err
}
