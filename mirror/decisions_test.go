package mirror

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

// outcome spells a decision: the error if there is one, or else the value.
func outcome(value any, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(value)
}

func expect(t *testing.T, name, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

// holding returns a topic of 7 records with the record of a copy of orders, as changed by edit.
func holding(edit func(*state.Topic)) *found {
	record := &state.Topic{Pipeline: "p", Ready: true, SourceCluster: "a", SourceTopic: "orders", SourceID: connectors.TopicID{1}}
	edit(record)
	return &found{exists: true, current: true, held: 7, record: record, id: connectors.TopicID{9}}
}

func TestJudgeRestore(t *testing.T) {
	plan, source := state.Plan{Snapshot: "2"}, &connectors.Topic{Name: "orders", ID: connectors.TopicID{1}}
	restored := func(plan state.Plan, done bool) *found {
		return holding(func(r *state.Topic) { r.Plan, r.Done = &plan, done })
	}
	for name, c := range map[string]struct {
		found      *found
		groupsOnly bool
		want       string
	}{
		"no topic":                  {&found{}, false, "false"},
		"foreign records":           {&found{exists: true, held: 3}, false, "3 records that are not from this backup"},
		"unfinished":                {restored(plan, false), false, "true"},
		"unfinished, older":         {restored(state.Plan{Snapshot: "1"}, false), false, "--snapshot 1"},
		"finished, older":           {restored(state.Plan{Snapshot: "1", Spans: "fewer"}, true), false, "already holds a restore of snapshot 1"},
		"finished, unchanged since": {restored(state.Plan{Snapshot: "1"}, true), false, "true"},
		"other filters":             {restored(state.Plan{Snapshot: "2", Selection: "until"}, false), false, "other filters"},
		"a mirror's":                {holding(func(*state.Topic) {}), false, "the mirror p writes to it"},
		"groups on a finished one":  {restored(plan, true), true, "true"},
		"groups on an older one":    {restored(state.Plan{Snapshot: "1"}, true), true, "--snapshot 1"},
		"groups on an unfinished":   {restored(plan, false), true, "no finished restore"},
		"a plan of a deleted topic": {&found{exists: true, record: restored(plan, true).record}, false, "false"},
	} {
		expect(t, name, outcome(judgeRestore("a", source, plan, c.found, c.groupsOnly)), c.want)
	}
}

func TestJudgeMirror(t *testing.T) {
	own := holding(func(*state.Topic) {})
	recreated := holding(func(r *state.Topic) { r.SourceID = connectors.TopicID{2} })
	for name, c := range map[string]struct {
		found           *found
		resync, stopped bool
		back            *state.Topic
		want            any
	}{
		"no topic":                   {found: &found{}, want: fresh},
		"its own":                    {found: own, want: resume},
		"resync of a healthy one":    {found: own, resync: true, want: resume},
		"resync of a stopped one":    {found: own, resync: true, stopped: true, want: replace},
		"recreated":                  {found: recreated, want: "--resync orders"},
		"recreated, resync":          {found: recreated, resync: true, want: replace},
		"deleted":                    {found: &found{record: own.record}, want: "deleted at the target"},
		"deleted, resync":            {found: &found{record: own.record}, resync: true, want: fresh},
		"deleted and filled, resync": {found: &found{exists: true, held: 2, record: own.record}, resync: true, want: "not from this mirror"},
		"another pipeline's":         {found: holding(func(r *state.Topic) { r.Pipeline = "q" }), want: "--name q"},
		"failed over":                {found: holding(func(r *state.Topic) { r.Done = true }), resync: true, want: "not from this mirror"},
		"the old source":             {found: &found{exists: true, held: 5, id: connectors.TopicID{4}}, back: &state.Topic{SourceID: connectors.TopicID{4}}, want: continueBack},
		"not the old source":         {found: &found{exists: true, held: 5}, back: &state.Topic{SourceID: connectors.TopicID{4}}, want: "not from this mirror"},
		"resync of a failback":       {found: holding(func(r *state.Topic) { r.Continues = true }), resync: true, stopped: true, want: "own records"},
	} {
		r := route{source: &connectors.Topic{Name: "orders", ID: connectors.TopicID{1}}, name: "orders", back: c.back}
		expect(t, name, outcome(judgeMirror(claimant{"p", "a", false, c.resync, c.stopped}, r, c.found)), fmt.Sprint(c.want))
	}
}

func TestRoutesMakeNoLoop(t *testing.T) {
	for name, c := range map[string]struct {
		origin   *state.Topic
		prefix   string
		failback bool
		want     string
	}{
		"born at the source":   {nil, "b.", false, "b.t"},
		"from a third":         {&state.Topic{SourceCluster: "c", SourceTopic: "t"}, "", false, "t"},
		"from the target":      {&state.Topic{SourceCluster: "a", SourceTopic: "t"}, "", false, "loop"},
		"prefixed both ways":   {&state.Topic{SourceCluster: "a", SourceTopic: "x"}, "b.", false, errCopiedBack.Error()},
		"round a ring":         {&state.Topic{SourceCluster: "c", SourceTopic: "t", Via: []string{"a"}}, "", false, errCopiedBack.Error()},
		"failed over":          {&state.Topic{SourceCluster: "a", SourceTopic: "t", Done: true}, "", false, "--failback"},
		"back to its old name": {&state.Topic{SourceCluster: "a", SourceTopic: "old", Done: true}, "", true, "old"},
	} {
		r, err := routeOf(&connectors.Topic{Name: "t"}, c.origin, "a", naming{prefix: c.prefix}, c.failback)
		if got := outcome(r.name, err); err == nil && got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		} else {
			expect(t, name, got, c.want)
		}
	}
}

func TestFinalConfigs(t *testing.T) {
	defaults := configs{retentionMs: "7", retentionBytes: "-1", cleanupPolicy: "", minInSync: "1", "segment.ms": "7", "flush.ms": "1", "remote.storage.enable": "false"}
	final, unknown := finalConfigs(&connectors.Topic{
		Overrides: configs{"segment.ms": "7", minInSync: "2", "remote.storage.enable": "true", "vendor.setting": "x"},
		Inherited: configs{retentionMs: "30", retentionBytes: "-1", cleanupPolicy: "delete", "flush.ms": "5", "message.timestamp.difference.max.ms": "9"},
	}, defaults, 1)
	if diff := cmp.Diff(configs{"segment.ms": "7", retentionMs: "30", cleanupPolicy: "delete"}, final); diff != "" {
		t.Error(diff)
	}
	expect(t, "unknown", fmt.Sprint(unknown), "[vendor.setting]")

	changes := edits(configs{"theirs": "1", "copied": "1", retentionMs: "-1", "same": "1"}, configs{"same": "1", "new": "2"}, configs{"copied": "1"})
	if diff := cmp.Diff(map[string]*string{"copied": nil, retentionMs: nil, "new": new("2")}, changes); diff != "" {
		t.Error(diff)
	}
}

func TestRetentionStaysLiftedOnlyWhereItWouldDelete(t *testing.T) {
	now, day := time.Now(), "86400000"
	aged := func(d time.Duration) []state.Progress {
		return []state.Progress{{}, {Oldest: now.Add(-d).UnixMilli(), Bytes: 100}}
	}
	for name, c := range map[string]struct {
		configs configs
		age     time.Duration
		want    string
	}{
		"fresh":           {configs{retentionMs: day}, time.Hour, "[]"},
		"about to expire": {configs{retentionMs: day}, 23*time.Hour + 30*time.Minute, "[retention.ms]"},
		"by default":      {nil, 8 * 24 * time.Hour, "[retention.ms]"},
		"kept for ever":   {configs{retentionMs: "-1"}, 999 * time.Hour, "[]"},
		"only compacted":  {configs{retentionMs: day, cleanupPolicy: "compact"}, 999 * time.Hour, "[]"},
		"too large":       {configs{retentionBytes: "99"}, 0, "[retention.bytes]"},
	} {
		expect(t, name, fmt.Sprint(c.configs.expiring(aged(c.age), configs{retentionMs: "604800000"}, now)), c.want)
	}
}

func TestWhoseCommitItIs(t *testing.T) {
	p := connectors.Partition{Topic: "t"}
	ours := map[connectors.Partition]state.Commit{p: {Sent: 20, Replaced: 10}}
	for name, c := range map[string]struct {
		at       connectors.Partition
		offset   int64
		recorded map[connectors.Partition]state.Commit
		moved    bool
	}{
		"our last write":          {p, 20, ours, false},
		"our write never arrived": {p, 10, ours, false},
		"moved on":                {p, 21, ours, true},
		"moved back":              {p, 3, ours, true},
		"from before the copy":    {p, 5, nil, false},
		"never ours":              {p, 6, nil, true},
		"on another topic":        {connectors.Partition{Topic: "other"}, 99, ours, false},
	} {
		if got := hasMoved(map[connectors.Partition]int64{c.at: c.offset}, c.recorded, map[string]state.Topic{"t": {Floor: []int64{5}}}); got != c.moved {
			t.Errorf("%s: moved is %v", name, got)
		}
	}
}

func TestATroubledPartitionRestsAndComesBack(t *testing.T) {
	var ts troubles
	p, now := connectors.Partition{Topic: "t"}, time.Now()
	for range 5 {
		ts.add(p, kerr.ProducerFenced, now)
	}
	for range 3 {
		expect(t, "at first", outcome("goes", ts.resting(p, now, false)), "goes")
		ts.add(p, kerr.NotEnoughReplicas, now)
	}
	if err := ts.resting(p, now.Add(time.Second), false); !errors.Is(err, kerr.NotEnoughReplicas) {
		t.Errorf("after three failures: %v", err)
	}
	expect(t, "later", outcome("goes", ts.resting(p, now.Add(6*time.Second), false)), "goes")
	expect(t, "in a run with an end", outcome("goes", ts.resting(p, now, true)), "goes")
	ts.add(p, kerr.NotEnoughReplicas, now.Add(time.Minute))
	expect(t, "in the end", outcome("goes", ts.resting(p, now.Add(time.Hour), true)), "NOT_ENOUGH_REPLICAS")
}

func TestLag(t *testing.T) {
	now := time.UnixMilli(1_000_000)
	at := func(offset int64, newest time.Duration) state.Partition {
		progress := state.Progress{Position: connectors.Position{Started: true, Offset: offset}, Newest: now.Add(newest).UnixMilli()}
		return state.Partition{Progress: progress, SourceEnd: 50, Complete: now.Add(-time.Minute)}
	}
	for want, p := range map[string]state.Partition{
		"0 5":   at(50, -time.Hour/10), // idle, and complete when last seen
		"10 20": at(40, -20*time.Second),
		"20 60": at(30, time.Hour), // a timestamp from the future shows nothing
		"45 -1": {SourceStart: 5, SourceEnd: 50},
	} {
		p.Complete = completeAt(&p, now.Add(-5*time.Second))
		expect(t, "lag", fmt.Sprint(lagOf(&p, now)), want)
	}
}

func TestACLsFollowRenames(t *testing.T) {
	rule := func(name, pattern, operation string) connectors.ACL {
		return connectors.ACL{ResourceType: "TOPIC", ResourceName: name, PatternType: pattern, Operation: operation, Permission: "ALLOW"}
	}
	source := []connectors.ACL{rule("ord", "PREFIXED", "ALL"), rule("orders", "LITERAL", "DESCRIBE"), rule("other", "LITERAL", "READ")}
	copies := map[string]state.Topic{"new": {SourceTopic: "orders"}}
	now, held := translateACLs(source, copies)
	got := [][]connectors.ACL{now.list(), held.list(), renameACLs(source, copies)}
	if diff := cmp.Diff([][]connectors.ACL{
		{rule("new", "LITERAL", "DESCRIBE"), rule("new", "LITERAL", "READ")},
		{rule("new", "LITERAL", "ALL")},
		{rule("new", "LITERAL", "ALL"), rule("new", "LITERAL", "DESCRIBE"), source[0], source[2]},
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadNames(t *testing.T) {
	for want, n := range map[string]naming{
		"1 to 249":     {rename: map[string]string{"a": "b c"}},
		"reserved":     {rename: map[string]string{"a": connectors.StateTopic}},
		"its own name": {rename: map[string]string{"a": "c", "b": "c"}},
		"the prefix":   {prefix: "eu/"},
	} {
		expect(t, "names", outcome("accepted", n.validate()), want)
	}
}

func TestALoopShowsInTheNamesWhereTheSourceHidesItsState(t *testing.T) {
	m := &mirrorSink{config: Config{Prefix: "eu."}, session: &session{Cluster: new(Cluster)}}
	inv := &connectors.Inventory{Topics: []connectors.Topic{{Name: "orders"}, {Name: "eu.orders"}, {Name: "us.eu.orders"}, {Name: "us.eu.other"}}}
	halted := topicErrors{}
	if routes, _ := m.routes(inv, nil, halted); len(routes) != 3 || halted["eu.us.eu.orders"] == nil {
		t.Errorf("without the source's state, the routes are %v and %v is halted", routes, halted)
	}
	if routes, _ := m.routes(inv, map[string]state.Topic{}, topicErrors{}); len(routes) != 4 {
		t.Errorf("with it, the routes are %v", routes)
	}
}
