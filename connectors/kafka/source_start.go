package kafka

import (
	"context"
	"fmt"
	"strings"
	"time"

	"lifeboat/connectors"
)

// parseStart turns the start setting into a ListOffsets timestamp.
func parseStart(start string) (int64, error) {
	switch strings.ToLower(start) {
	case "", "earliest":
		return earliest, nil
	case "latest":
		return latest, nil
	}
	at, err := time.Parse(time.RFC3339, start)
	if err != nil {
		return 0, fmt.Errorf("start is %q; use earliest, latest, or a time with its zone such as 2026-05-01T08:00:00Z", start)
	}
	return max(at.UnixMilli(), 0), nil
}

// startCursors positions cursors that have no stored position: at the group's
// commit, or else at the configured start.
func (s *source) startCursors(ctx context.Context, cursors []*cursor) error {
	// A copy also has no position when it reads a partition afresh, and must then get all of it.
	if len(cursors) == 0 || s.env.Faithful {
		return nil
	}
	start, err := parseStart(s.config.Start)
	if err != nil {
		return err
	}
	var commits map[connectors.Partition]connectors.Commit
	if s.config.Group != "" {
		groups, err := s.fetchGroups(ctx, []string{s.config.Group}, func(connectors.Partition) bool { return true })
		if err != nil {
			return err
		}
		for _, g := range groups {
			commits = g.Commits
		}
	}
	var byTime map[connectors.Partition]int64
	if start >= 0 {
		if byTime, err = s.listOffsets(ctx, partitionsOf(cursors), start, readCommitted); err != nil {
			return err
		}
	}
	for _, c := range cursors {
		id, wasThere := s.first[c.partition]
		commit, committed := commits[c.partition]
		switch {
		case committed:
			c.position.Offset = commit.Offset
		case start >= 0 && byTime[c.partition] >= 0:
			c.position.Offset = byTime[c.partition]
		case start >= 0, start == latest && wasThere && id == c.position.TopicID:
			c.position.Offset = c.span.End
		}
		if c.position.Offset != c.span.Start {
			c.position.Cursor = ""
		}
	}
	return nil
}
