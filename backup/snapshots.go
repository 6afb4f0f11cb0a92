package backup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// A SnapshotInfo describes a snapshot in a listing.
type SnapshotInfo struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	Pipeline   string    `json:"pipeline"`
	Cluster    string    `json:"cluster"`
	Topics     int       `json:"topics"`
	Partitions int       `json:"partitions"`
	// Records is exact, except where a partition with sparse offsets starts or ends inside an object.
	Records int64 `json:"records"`
	// Bytes is the stored size of the snapshot's objects, which other snapshots may share.
	Bytes int64 `json:"bytes"`
	// Behind counts the partitions whose ends a continuous backup had not reached.
	Behind int `json:"behind"`
	// Gaps are those found since the pipeline's previous snapshot.
	Gaps []Gap `json:"gaps"`
}

// A Gap is offsets, from From up to but not including To, that the source deleted before they were backed up.
type Gap struct {
	connectors.Partition
	catalog.Range
}

// Snapshots lists the repository's snapshots, oldest first.
func (r *Repository) Snapshots(ctx context.Context) ([]SnapshotInfo, error) {
	log, err := r.loadHistory(ctx)
	if err != nil {
		return nil, err
	}
	infos, err := listSnapshots(&log.History)
	return infos, r.advise(err)
}

// listSnapshots works from each snapshot's changes, so that its cost follows the catalog's size.
func listSnapshots(h *catalog.History) ([]SnapshotInfo, error) {
	type tally struct {
		SnapshotInfo
		whole catalog.Contents
	}
	infos, tallies, counter := []SnapshotInfo{}, map[string]*tally{}, catalog.Counter{History: h}
	for _, s := range h.Snapshots {
		t := cmp.Or(tallies[s.Pipeline], new(tally))
		t.ID, t.Time, t.Pipeline, t.Cluster, t.Gaps = s.ID, s.Time, s.Pipeline, s.Cluster, []Gap{}
		for key, part := range s.Parts {
			id, _, err := catalog.ParseKey(key)
			if err != nil {
				return nil, err
			}
			old, now := cmp.Or(t.whole.Parts[key], new(catalog.Part)), cmp.Or(part, new(catalog.Part))
			t.add(&counter, old, -1)
			t.add(&counter, now, 1)
			for _, gap := range now.Gaps {
				if !slices.Contains(old.Gaps, gap) {
					t.Gaps = append(t.Gaps, Gap{id, gap})
				}
			}
		}
		t.whole.Apply(&s.Contents)
		t.Topics, t.Partitions = len(t.whole.Topics), len(t.whole.Parts)
		slices.SortFunc(t.Gaps, func(a, b Gap) int {
			return cmp.Or(a.Compare(b.Partition), cmp.Compare(a.From, b.From))
		})
		tallies[s.Pipeline], infos = t, append(infos, t.SnapshotInfo)
	}
	return infos, nil
}

func (s *SnapshotInfo) add(counter *catalog.Counter, p *catalog.Part, sign int) {
	records, size := counter.Count(p)
	s.Records += int64(sign) * records
	s.Bytes += int64(sign) * size
	if p.Behind {
		s.Behind += sign
	}
}
