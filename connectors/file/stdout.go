package file

import (
	"errors"
	"os"
	"syscall"

	"lifeboat/connectors"
)

// stdout stores no positions, so the engine does.
type stdout struct{ header []byte }

func (*stdout) open() (connectors.Positions, error) { return nil, nil }
func (*stdout) full() bool                          { return false }
func (*stdout) Close() error                        { return nil }

func (s *stdout) Write(lines []byte) (int, error) {
	if s.header != nil {
		lines, s.header = append(s.header, lines...), nil
	}
	return os.Stdout.Write(lines)
}

// commit syncs standard output, in case it has been sent to a file.
func (*stdout) commit(moved connectors.Positions) error {
	if info, err := os.Stdout.Stat(); err != nil || len(moved) == 0 || !info.Mode().IsRegular() {
		return err
	}
	if err := os.Stdout.Sync(); !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}
