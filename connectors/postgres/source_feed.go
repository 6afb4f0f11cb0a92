package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pglogrepl"

	"lifeboat/connectors"
)

const cursorVersion = 1

// A cursor is how far a table has been read.
type cursor struct {
	Version int    `json:"postgres"`
	Table   uint32 `json:"table"`
	// Transactions that committed before LSN have been read, and so have the first
	// Sent records of one that commits there. During a snapshot, changes start at LSN.
	LSN  pglogrepl.LSN `json:"lsn"`
	Sent int64         `json:"sent,omitempty"`
	// Scanning is set until the snapshot has been read, and Row is then the last row sent.
	Scanning bool    `json:"scanning,omitempty"`
	Row      address `json:"row,omitzero"`
	// Partitions is what a partitioned table last consisted of.
	Partitions census `json:"partitions,omitzero"`
}

// An address is where a row is stored. It holds while the row and its file stay as they are.
type address struct {
	Leaf  uint32 `json:"leaf"` // the table, or its partition
	File  uint32 `json:"file"`
	Block uint32 `json:"block"`
	Item  uint16 `json:"item"`
}

func parseCursor(at connectors.Position) (c cursor, err error) {
	if err := json.Unmarshal([]byte(at.Cursor), &c); err != nil || c.Version == 0 {
		return c, errors.New("the stored position is not that of a postgres source; give the pipeline another name")
	} else if c.Version > cursorVersion {
		return c, fmt.Errorf("the stored position is from a newer Lifeboat (version %d); upgrade this one", c.Version)
	}
	return c, nil
}

// covers reports whether the nth record, counted from 1, of the transaction that commits at lsn has been read.
func (c cursor) covers(lsn pglogrepl.LSN, nth int64) bool {
	return lsn < c.LSN || lsn == c.LSN && nth <= c.Sent
}

// reach notes that everything which committed before lsn has been read.
func (c *cursor) reach(lsn pglogrepl.LSN) {
	if lsn > c.LSN {
		c.LSN, c.Sent = lsn, 0
	}
}

func (c cursor) position(offset int64) connectors.Position {
	text, _ := json.Marshal(c) // it holds only numbers
	return connectors.Position{Started: true, Offset: offset, LeaderEpoch: -1, Cursor: string(text)}
}

// A feed turns one table's rows and changes into chunks.
type feed struct {
	listing
	partition connectors.Partition
	columns   []column // as they were when the pass began, without generated ones

	started bool // it has a position
	restart *connectors.Break
	at      cursor
	offset  int64

	batcher connectors.Batcher
	befores []cursor // where reading resumes at each waiting record
}

// The values of a record's op header.
var (
	opSnapshot = opHeader("snapshot")
	opInsert   = opHeader("insert")
	opUpdate   = opHeader("update")
	opDelete   = opHeader("delete")
)

func opHeader(op string) []connectors.Header {
	return []connectors.Header{{Key: "op", Value: []byte(op)}}
}

// add takes a record, after which reading would resume at next.
func (f *feed) add(m *connectors.Message, next cursor) {
	m.Offset = f.offset
	f.batcher.Add(m)
	f.befores = append(f.befores, f.at)
	f.at, f.offset = next, f.offset+1
}

// emit writes the waiting records, if there are any, and the position.
func (p *pass) emit(ctx context.Context, f *feed) error {
	befores, first := f.befores, f.offset-int64(len(f.befores))
	f.befores = make([]cursor, 0, len(befores))
	c, err := f.batcher.Chunk(ctx, p.env.Memory, f.partition, f.at.position(f.offset))
	if err != nil {
		return err
	}
	if len(befores) > 0 {
		c.Before = func(offset int64) connectors.Position { return befores[offset-first].position(offset) }
	}
	c.Break, f.restart = f.restart, nil
	return p.out.Write(ctx, c)
}
