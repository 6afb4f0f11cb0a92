package exec

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"lifeboat/connectors"
)

func (s *source) Probe(context.Context) error { return s.config.find(s.env) }
func (s *sink) Probe(context.Context) error   { return s.config.find(s.env) }

// find looks for the program without starting it, since it might act at once.
func (p *Program) find(env *connectors.Env) (err error) {
	name := p.Command[0]
	if strings.ContainsRune(name, filepath.Separator) {
		if name, err = filepath.Abs(env.Path(name)); err != nil {
			return err
		}
	}
	if _, err := exec.LookPath(name); err != nil {
		return fmt.Errorf("%w; give `command` as a list that starts with a program on PATH, or its path from the config's folder", err)
	}
	return nil
}
