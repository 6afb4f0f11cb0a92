package engine

import (
	"errors"
	"fmt"

	"lifeboat/connectors"
	"lifeboat/internal/statefile"
)

// loadCheckpoint returns the positions in the pipeline's own file, or nil if
// the ledger already knows them.
func (p *Pipeline) loadCheckpoint() (connectors.Positions, error) {
	source, ok := p.Source.(connectors.SelfResuming)
	if p.Checkpoint == "" || p.checkpoint != nil || ok && source.ResumesItself() {
		return nil, nil
	}
	if p.Env.Shard.Count > 0 {
		return nil, errLocalPositions
	}
	file, err := statefile.Open(p.Checkpoint)
	if errors.Is(err, statefile.ErrBusy) {
		return nil, connectors.Retriable(err)
	} else if err != nil {
		return nil, fmt.Errorf("keep the pipeline's positions: %w; set state_dir to a folder that can be written", err)
	}
	p.checkpoint = file
	var stored connectors.Positions
	if _, err := file.Load(&stored); err != nil {
		return nil, err
	}
	return stored, nil
}

func (p *Pipeline) saveCheckpoint() error {
	if p.checkpoint == nil {
		return nil
	}
	return p.checkpoint.Save(p.ledger.durable())
}
