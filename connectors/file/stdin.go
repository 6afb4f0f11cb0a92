package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

type stdin struct {
	source
	begun bool
}

func (*stdin) ResumesItself() bool { return true }

func (s *stdin) Read(ctx context.Context, out connectors.Output) error {
	if s.begun {
		return errors.New("the sink failed, and standard input cannot be read again; save it to a file and read that")
	}
	s.begun = true
	// A read of standard input cannot be interrupted, but one of a pipe can.
	in, feed := io.Pipe()
	go func() {
		_, err := io.Copy(feed, os.Stdin)
		feed.CloseWithError(err)
	}()
	defer in.Close()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	p := pump{
		env: s.env, out: out, batcher: new(connectors.Batcher), decoder: format.NewDecoder(s.config.For(""), in, format.Place{}),
		name: "standard input", partition: connectors.Partition{Topic: s.config.Topic},
	}
	for {
		if err := p.next(ctx); errors.Is(err, io.EOF) {
			return nil
		} else if errors.As(err, new(readError)) {
			return fmt.Errorf("standard input: %w", err)
		} else if err != nil {
			return err
		}
	}
}
