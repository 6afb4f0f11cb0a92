package postgres

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"

	"github.com/jackc/pglogrepl"
)

// changedRows returns the keys of the rows written between the start of a
// table's interrupted snapshot and now. Their changes are still to be sent, so
// the rest of the scan must leave them out. It looks ahead in the slot without
// moving it; a row's xmin would not do, since a frozen row keeps an id that may be in use again.
func (p *pass) changedRows(ctx context.Context, f *feed, now pglogrepl.LSN) (*keySet, error) {
	keys := new(keySet)
	if f.at.LSN >= now {
		return keys, nil
	}
	conn, err := p.connectToRead(ctx)
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	ahead := newChanges(p, f)
	ahead.written = keys
	rows, _ := conn.Query(ctx, // the rows carry the error
		"SELECT data FROM pg_logical_slot_peek_binary_changes($1, $2::text::pg_lsn, NULL, 'proto_version', '1', 'publication_names', $3)",
		p.Slot, now.String(), p.Publication)
	defer rows.Close()
	for rows.Next() {
		message, err := pglogrepl.Parse(rows.RawValues()[0])
		if err == nil {
			err = ahead.take(ctx, message)
		}
		if err != nil {
			return nil, err
		}
	}
	keys.sort()
	return keys, failure("read ahead in the replication slot "+p.Slot, rows.Err())
}

// A keySet holds keys in 16 bytes each.
type keySet struct{ digests []digest }

type digest [16]byte

func digestOf(key []byte) digest {
	sum := sha256.Sum256(key)
	return digest(sum[:len(digest{})])
}

func compareDigests(a, b digest) int { return bytes.Compare(a[:], b[:]) }

func (s *keySet) add(key []byte) {
	if len(s.digests) == cap(s.digests) { // a row that changes often must not make it grow
		s.sort()
		s.digests = slices.Grow(s.digests, len(s.digests)/2+1024)
	}
	s.digests = append(s.digests, digestOf(key))
}

func (s *keySet) sort() {
	slices.SortFunc(s.digests, compareDigests)
	s.digests = slices.Compact(s.digests)
}

// has needs the set to be sorted.
func (s *keySet) has(key []byte) (found bool) {
	if len(s.digests) > 0 {
		_, found = slices.BinarySearchFunc(s.digests, digestOf(key), compareDigests)
	}
	return found
}
