package log

import (
	"maps"
	"slices"
	"time"
)

// Retain deletes the segments that the policy no longer keeps or that lie below
// the log start, and forgets producers that were idle for producerExpiry.
func (l *Log) Retain(policy *Policy, producerExpiry time.Duration, now time.Time) {
	// The only error is that the log was dropped, which leaves nothing to do.
	_ = l.update(func() error {
		maps.DeleteFunc(l.state.Producers, func(id int64, p producer) bool {
			_, open := l.state.Open[id]
			return !open && now.UnixMilli()-p.Seen > producerExpiry.Milliseconds()
		})
		if !l.leading {
			policy = &Policy{} // a follower deletes only what its leader has
		}
		n := expired(l.segments, l.visible, policy, now.UnixMilli())
		if n == 0 {
			return nil
		}
		c := l.noChange(now)
		c.start = max(c.start, l.segments[n-1].Next)
		// Readers are told at once: freeing space must not wait for a journal that needs space.
		l.visible.Start = max(l.visible.Start, l.segments[n-1].Next)
		l.visible.Stable = max(l.visible.Stable, l.visible.Start)
		l.state.Aborted = slices.Clone(l.state.abortedFrom(l.visible.Start))
		l.store.discard(l.segments[:n])
		l.segments = slices.Clone(l.segments[n:])
		if !l.leading {
			return nil
		}
		return l.write(c, nil, nil)
	})
}

// expired returns how many of the first segments are due for deletion.
func expired(segments []*segment, w Watermarks, policy *Policy, now int64) int {
	size := totalSize(segments)
	for i, seg := range segments {
		latest := seg.MaxTime
		if latest < 0 {
			latest = seg.Modified
		}
		old := policy.Retention >= 0 && now-latest > policy.Retention.Milliseconds()
		surplus := policy.RetentionBytes >= 0 && size-seg.Size >= policy.RetentionBytes
		due := seg.Next <= w.Start || policy.Delete && (old || surplus)
		if !due || seg.Next > w.End {
			return i
		}
		size -= seg.Size
	}
	return len(segments)
}
