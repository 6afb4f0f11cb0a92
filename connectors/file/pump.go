package file

import (
	"context"
	"errors"
	"fmt"
	"io"

	"lifeboat/connectors"
	"lifeboat/connectors/format"
)

// A pump moves one text's lines to the engine.
type pump struct {
	env       *connectors.Env
	out       connectors.Output
	batcher   *connectors.Batcher
	decoder   *format.Decoder
	name      string
	partition connectors.Partition
	// skipTo is the first line that has not been delivered.
	skipTo int64
	// cursor, if set, spells a place for [connectors.Position].
	cursor func(format.Place) string
}

// A readError is a fault of one file, which does not stop the others.
type readError struct{ error }

// next sends one chunk. After the last one it returns io.EOF.
func (p *pump) next(ctx context.Context) error {
	start := p.decoder.Place()
	bad, end := p.gather()
	next := p.position(p.decoder.Place(), p.decoder.Place().Lines+1)
	if len(bad) > 0 && p.env.DeadLetter == nil {
		next, end = p.position(start, bad[0].Offset), bad[0]
	} else if err := p.env.Reject(ctx, bad...); err != nil {
		return err
	}
	c, err := p.batcher.Chunk(ctx, p.env.Memory, p.partition, next)
	if err != nil {
		return err
	}
	c.Before = func(offset int64) connectors.Position { return p.position(start, offset) }
	if err := p.out.Write(ctx, c); err != nil {
		return err
	}
	return end
}

func (p *pump) position(place format.Place, offset int64) connectors.Position {
	at := connectors.Position{Started: true, Offset: max(offset, p.skipTo), LeaderEpoch: -1}
	if p.cursor != nil {
		at.Cursor = p.cursor(place)
	}
	return at
}

// gather fills the batcher with the lines that are in hand, and says what ended the text, if anything did.
func (p *pump) gather() (bad []*connectors.RecordError, end error) {
	const mostBad = 1000
	r := connectors.Record{Partition: p.partition}
	for first := true; first || !p.batcher.Full() && len(bad) < mostBad && p.decoder.Ready(); first = false {
		err := p.decoder.Next(&r.Record)
		switch isBad := err != nil && errors.As(err, new(*format.BadLineError)); {
		case errors.Is(err, io.EOF):
			return bad, err
		case err != nil && !isBad:
			return bad, readError{err}
		case r.Offset < p.skipTo:
		case !isBad:
			p.batcher.Add(&r.Record)
		default:
			if bad = append(bad, connectors.NewRecordError(&r, fmt.Errorf("%s: %w", p.name, err))); p.env.DeadLetter == nil {
				return bad, nil
			}
		}
	}
	return bad, nil
}
