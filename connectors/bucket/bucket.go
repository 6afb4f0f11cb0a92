// Package bucket writes records to objects that other tools read, and reads such objects.
//
// The sink uploads objects under a hidden prefix, commits them together with the
// positions in one entry that only one writer can create, and only then moves
// them into view. So an object in view is never rewritten or withdrawn, and any
// later run can finish the moves of one that died. Shards take turns at the same
// series of entries, each of which says who may commit for which shard.
//
// The source treats each object as a partition, whose position remembers the
// object's name and a checksum of what was read from it.
package bucket

import (
	"context"
	"errors"

	"lifeboat/connectors"
	"lifeboat/internal/store"
)

func init() {
	connectors.RegisterSource(connectors.Info{
		Name:      "bucket",
		Summary:   "Reads the objects under a prefix in S3, GCS, Azure or a folder: lines, JSON Lines or CSV, plain or compressed.",
		Guarantee: "Each object once, resuming at the stored line.",
	}, NewSource)
	connectors.RegisterSink(connectors.Info{
		Name:      "bucket",
		Summary:   "Writes JSON Lines, CSV or Parquet objects to S3, GCS, Azure or a folder, with paths by topic and time.",
		Guarantee: "Exactly once: objects come into view only after they are committed with the positions.",
	}, NewSink)
}

// Location says where the objects are.
type Location struct {
	URL string `yaml:"url" required:"true" doc:"A folder, or an s3://, gs://, azblob:// or file:// URL. A path after the bucket is a prefix."`
}

// probe checks that the place can be listed.
func (l Location) probe(ctx context.Context, env *connectors.Env) error {
	objects, err := store.Open(ctx, l.URL, env.Dir)
	if err != nil {
		return err
	}
	_, err = objects.List(ctx, "", 1)
	return errors.Join(err, objects.Close())
}

// failure marks an error of the store as retriable if it may pass.
func failure(err error) error {
	if errors.Is(err, store.ErrUnavailable) {
		return connectors.Retriable(err)
	}
	return err
}
