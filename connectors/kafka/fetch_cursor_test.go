package kafka

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"lifeboat/connectors"
)

var cursorTime = time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)

func compactedTopic(span connectors.Span) *connectors.Topic {
	return &connectors.Topic{
		Name: "t", ID: connectors.TopicID{1}, Partitions: []connectors.Span{span},
		Overrides: map[string]string{"cleanup.policy": "compact"}, Inherited: map[string]string{"delete.retention.ms": "60000"},
	}
}

func TestACursorRecovers(t *testing.T) {
	span := func(start, end int64) connectors.Span {
		return connectors.Span{Start: start, End: end, HighWatermark: end}
	}
	diverged := verdict{truncated: true, divergesAt: 40}
	for name, c := range map[string]struct {
		verdict        verdict
		now            connectors.Span
		faithful, once bool
		want           *connectors.Break
		err            error
	}{
		"still in range":               {now: span(50, 100)},
		"overtaken":                    {now: span(70, 100), want: &connectors.Break{Kind: connectors.Gap, From: 50, To: 70}},
		"shrunk, for a copy":           {now: span(5, 30), faithful: true, want: &connectors.Break{Kind: connectors.Truncated, From: 50, To: 5}},
		"shrunk, for a stream":         {now: span(5, 30), want: &connectors.Break{Kind: connectors.Truncated, From: 50, To: 30}},
		"regrown, for a copy":          {verdict: diverged, now: span(5, 100), faithful: true, once: true, want: &connectors.Break{Kind: connectors.Truncated, From: 50, To: 5}},
		"regrown, for a stream":        {verdict: diverged, now: span(5, 100), want: &connectors.Break{Kind: connectors.Truncated, From: 50, To: 40}},
		"shrunk below this run's stop": {verdict: diverged, now: span(5, 60), once: true, err: errChanged},
	} {
		cursor, _ := newCursor(compactedTopic(span(0, 100)), 0, connectors.Position{Started: true, Offset: 50}, cursorTime, c.once)
		got, err := cursor.recover(c.verdict, c.now, c.faithful, cursorTime)
		if diff := cmp.Diff(c.want, got); diff != "" || !errors.Is(err, c.err) || got != nil && cursor.position.Offset != got.To {
			t.Errorf("%s: at %d, %v %s", name, cursor.position.Offset, err, diff)
		}
	}
}

func TestAPositionInAnEarlierTopicStartsAfresh(t *testing.T) {
	stored := connectors.Position{Started: true, Offset: 50, TopicID: connectors.TopicID{2}}
	c, jump := newCursor(compactedTopic(connectors.Span{Start: 3, End: 100}), 0, stored, cursorTime, true)
	if want := (connectors.Break{Kind: connectors.Recreated, From: 50, To: 3}); jump == nil || *jump != want || c.position.TopicID != (connectors.TopicID{1}) {
		t.Fatal(jump, c.position)
	}
}

func TestTombstonesAreAtRiskUntilAPassCompletes(t *testing.T) {
	stored := connectors.Position{Started: true, Offset: 50, CaughtUp: cursorTime.Add(-time.Hour)}
	c, _ := newCursor(compactedTopic(connectors.Span{End: 100, HighWatermark: 100}), 0, stored, cursorTime, false)
	expect := func(step string, after time.Duration, want bool) {
		if got := c.tombstonesAtRisk(cursorTime.Add(after)); got != want {
			t.Errorf("%s: at risk is %v", step, got)
		}
	}
	c.aim(120, cursorTime.Add(time.Second))
	c.advance(99, 0)
	expect("short of the end", time.Second, true)
	c.advance(120, 0)
	expect("past the end", 59*time.Second, false)
	expect("a minute after the pass began", time.Minute, true)
	c.rest(cursorTime.Add(time.Hour))
	expect("idle", time.Hour, false)
}
