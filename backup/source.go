package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/store"
)

// SourceConfig configures the `backup` source.
type SourceConfig struct {
	URL          string `yaml:"url" required:"true" doc:"The repository: a folder, or a file://, s3://, gs:// or azblob:// URL."`
	Selection    `yaml:",inline"`
	IdentityFile string          `yaml:"identity_file" doc:"A file of age private keys, for an encrypted repository."`
	Bandwidth    connectors.Size `yaml:"bandwidth" doc:"The most bytes a second to read from the repository, and to hand on. By default there is no limit."`
}

// Validate reports what is wrong with the config.
func (c *SourceConfig) Validate() error {
	return errors.Join(store.Validate(c.URL), c.Selection.Validate())
}

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "backup",
		Summary:   "Reads the records, settings and groups of a snapshot, and ends.",
		Guarantee: "Resumes from the sink's stored position.",
	}, NewSource)
}

// NewSource returns a source that opens its repository when it is first read.
func NewSource(config SourceConfig, env *connectors.Env) (connectors.Source, error) {
	return &source{config: config, env: env}, nil
}

type source struct {
	config SourceConfig
	env    *connectors.Env
	repo   *Repository
	// accepted is kept for retries, so that a newer backup cannot change what a run reads.
	accepted *View
}

func (s *source) Read(ctx context.Context, out connectors.Output) (err error) {
	if s.repo == nil {
		s.repo, err = Open(ctx, Location{URL: s.config.URL, Dir: s.env.Dir, IdentityFile: s.config.IdentityFile, Memory: s.env.Memory})
		if err != nil {
			return classify(err)
		}
	}
	starts, err := s.announce(ctx, out)
	if err != nil {
		return classify(err)
	}
	for _, f := range s.accepted.Findings {
		s.env.Report.Addf(f.Severity, "%s", f.Text)
	}
	return classify(newFeed(s.accepted, &s.config, s.env, out).run(ctx, starts))
}

func (s *source) announce(ctx context.Context, out connectors.Output) (_ connectors.Positions, err error) {
	if s.accepted != nil {
		return out.Announce(ctx, s.accepted.Inventory)
	}
	sel := s.config.Selection
	for {
		view, err := s.view(ctx, sel)
		if err != nil {
			return nil, err
		}
		starts, err := out.Announce(ctx, view.Inventory)
		if want, ok := errors.AsType[*connectors.WantSnapshotError](err); ok && sel.Snapshot == "" {
			sel.Snapshot = want.ID
			continue
		}
		if err == nil {
			s.accepted = view
			s.env.Log.Info("reading a snapshot", "id", view.Inventory.Snapshot, "time", view.Inventory.Time.Format(time.RFC3339))
		}
		return starts, err
	}
}

func (s *source) view(ctx context.Context, sel Selection) (*View, error) {
	view, err := s.repo.View(ctx, sel)
	if err != nil {
		return nil, err
	}
	damaged, err := view.Check(ctx)
	if err != nil || len(damaged) == 0 || sel.Salvage {
		return view, err
	}
	texts := make([]string, len(damaged))
	for i, err := range damaged {
		texts[i] = err.Error()
	}
	return nil, fmt.Errorf("snapshot %s: %s; %s", view.Inventory.Snapshot, listSome(texts, 10), damageAdvice)
}

const damageAdvice = "`lifeboat verify --deep` lists all damage, and --salvage restores the rest"

func (s *source) Close() error {
	repo := s.repo
	if s.repo, s.accepted = nil, nil; repo == nil {
		return nil
	}
	return repo.Close()
}
