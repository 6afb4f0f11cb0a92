package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"lifeboat/connectors"
	"lifeboat/internal/trial"
)

// Probe checks that the file and its state can be written.
func (s *sink) Probe(context.Context) error {
	out, ok := s.out.(*appender)
	if !ok {
		return nil
	}
	if err := trial.Write(filepath.Dir(out.config.Path)); err != nil {
		return err
	}
	file, err := os.OpenFile(out.config.Path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; set `path` to a file that this user may write", err)
	}
	return file.Close()
}

// Probe checks that the files which are there can be read.
func (s *source) Probe(context.Context) error {
	for _, pattern := range s.config.Paths {
		entries, err := match(pattern)
		if err != nil {
			return err
		} else if len(entries) == 0 && pattern != standardStream {
			s.env.Report.Addf(connectors.Note, "no file matches %s so far, which fails a run that has an end", pattern)
		}
		for _, e := range entries {
			file, err := os.Open(e.path)
			if err != nil {
				return fmt.Errorf("%w; let this user read it, or narrow `paths`", err)
			}
			file.Close()
		}
	}
	return nil
}
