package engine

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"lifeboat/connectors"
	"lifeboat/internal/config"
	"lifeboat/internal/statefile"
)

// A memo is what a daemon keeps of a pipeline across restarts, because neither
// a cluster nor a bucket holds it: that it was paused, and how its drills went.
type memo struct {
	Paused bool `json:"paused,omitempty"`
	// Drilled says which backup Runs are drills of.
	Drilled string `json:"drilled,omitempty"`
	Runs    []Run  `json:"runs,omitempty"`
}

func memoPath(cfg *config.Config, name string) string {
	return filepath.Join(cfg.StateFolder(), "daemon", name+".json")
}

// drilled identifies the backup that a pipeline drills, if it is a drill.
func drilled(settings *config.Pipeline) string {
	if settings.Sink.Spec.Name != "drill" {
		return ""
	}
	return settings.Source.Digest("url", "pipeline")
}

// recall reads the memos of a config's pipelines. One that cannot be read stops
// the start or the reload, since it might say that the pipeline must not run.
func (p *Process) recall(cfg *config.Config, names []string) (map[string]memo, error) {
	memos := map[string]memo{}
	if !p.Daemon {
		return memos, nil
	}
	for _, name := range names {
		var m memo
		if _, err := statefile.Read(memoPath(cfg, name), &m); err != nil && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		if m.Drilled != drilled(cfg.Pipelines[name]) {
			m.Runs = nil
		}
		memos[name] = m
	}
	return memos, nil
}

// keepMemo writes the task's memo as it now stands. A daemon on a read-only
// disk must still pause and drill, so a failure is only a warning.
func (t *task) keepMemo() {
	p := t.process
	if !p.Daemon {
		return
	}
	t.memoMu.Lock()
	defer t.memoMu.Unlock()
	p.mu.Lock()
	m, path := memo{Paused: t.paused, Drilled: drilled(t.plan.settings)}, memoPath(t.plan.config, t.name)
	p.mu.Unlock()
	if m.Drilled != "" {
		t.journal.locked(func() {
			if t.journal.drilled == m.Drilled {
				m.Runs = slices.Clone(t.journal.runs)
			}
		})
	}
	if err := m.write(path); err != nil {
		const text = "a pause or a drill's result will be forgotten at a restart; set state_dir to a folder that can be written"
		t.log.Warn(text, "error", err)
		t.journal.locked(func() { t.journal.record(connectors.Note, text) })
	}
}

func (m memo) write(path string) error {
	if _, err := os.Stat(path); err != nil && !m.Paused && len(m.Runs) == 0 {
		return nil
	}
	file, err := statefile.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(file.Save(m), file.Close())
}
