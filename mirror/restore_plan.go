package mirror

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"lifeboat/connectors"
	"lifeboat/connectors/kafka"
	"lifeboat/mirror/state"
)

// plan makes every check that can come before the first write, and returns the topics to write.
func (r *restoreSink) plan(ctx context.Context, inv *connectors.Inventory) (*layout, []*topic, error) {
	names, err := r.checkRequest(inv)
	if err != nil {
		return nil, nil, err
	}
	l, err := r.layout(ctx, names)
	if err != nil {
		return nil, nil, err
	}
	target, err := r.survey(ctx, l, names, leaderPatience)
	if err != nil {
		return nil, nil, err
	}
	topics, err := r.choose(inv, names, target)
	if err != nil {
		return nil, nil, err
	}
	groups := r.groupsToSet(inv, topics)
	active, err := r.activeGroups(ctx, groups)
	if err != nil {
		return nil, nil, err
	}
	if len(active) > 0 {
		hint := "stop their consumers, or restore with --groups none now and with --groups-only later"
		if r.config.GroupsOnly {
			hint = "stop their consumers first"
		}
		return nil, nil, fmt.Errorf("these groups are active at the target, so their offsets cannot be set: %s; %s", listed(active), hint)
	}
	if len(inv.ACLs) > 0 && len(topics) > 0 {
		if _, err := kafka.DescribeACLs(ctx, r.client); err != nil {
			return nil, nil, fmt.Errorf("the target cannot take the backup's ACLs: %w", err)
		}
	}
	r.describePlan(inv, topics, target, groups)
	return l, topics, nil
}

// checkRequest returns the target's name for each of the inventory's topics.
func (r *restoreSink) checkRequest(inv *connectors.Inventory) ([]string, error) {
	naming := r.config.naming()
	switch unused := naming.unused(inv.Topics); {
	case inv.Snapshot == "":
		return nil, errors.New("the restore sink needs a backup as its source; to copy a live cluster use the mirror sink")
	case len(unused) > 0:
		return nil, fmt.Errorf("cannot rename %s: no such topic is being restored", listed(unused))
	case int(r.replicas) > r.brokers:
		return nil, fmt.Errorf("the replication factor is %d, but the target has %d brokers", r.replicas, r.brokers)
	}
	names, sources := make([]string, len(inv.Topics)), map[string]string{}
	for i := range inv.Topics {
		source := inv.Topics[i].Name
		names[i] = naming.target(source)
		if err := checkName(names[i]); err != nil {
			return nil, fmt.Errorf("cannot restore %s as %q: %w", source, names[i], err)
		}
		if other, taken := sources[names[i]]; taken {
			return nil, fmt.Errorf("both %s and %s would be restored as %s; rename one of them", other, source, names[i])
		}
		sources[names[i]] = source
	}
	return names, nil
}

// choose sorts the inventory's topics into those to write and those that are finished.
func (r *restoreSink) choose(inv *connectors.Inventory, names []string, target map[string]*found) (topics []*topic, err error) {
	clear(r.finished)
	var refusals []error
	for i, name := range names {
		source, f := &inv.Topics[i], target[name]
		plan := state.Plan{Snapshot: inv.Snapshot, Selection: inv.Selection, Transform: r.env.Transform, Spans: digestSpans(source)}
		resume, err := judgeRestore(inv.ClusterID, source, plan, f, r.config.GroupsOnly)
		if errors.As(err, new(*connectors.WantSnapshotError)) {
			return nil, fmt.Errorf("restore %s: %w", name, err)
		} else if err != nil {
			refusals = append(refusals, fmt.Errorf("restore %s: %w", name, err))
			continue
		}
		t := &topic{name: name, source: source, record: r.newRecord(inv, source, f)}
		if t.record.Plan = &plan; resume {
			t.record = *f.record
		}
		if t.record.Done {
			r.finished[source.Name] = t
		} else {
			topics = append(topics, t)
		}
	}
	const most = 10
	if len(refusals) > most {
		refusals = append(refusals[:most], fmt.Errorf("and %d more topics", len(refusals)-most))
	}
	return topics, errors.Join(refusals...)
}

func digestSpans(t *connectors.Topic) string {
	digest := sha256.New()
	for _, span := range t.Partitions {
		fmt.Fprintln(digest, span.Start, span.End)
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:12])
}

// judgeRestore decides whether a topic may be restored into what was found, and
// whether that continues an earlier run.
func judgeRestore(cluster string, source *connectors.Topic, plan state.Plan, f *found, groupsOnly bool) (resume bool, err error) {
	if err := errors.Join(f.err, f.endsErr); err != nil {
		return false, err
	}
	rename := fmt.Sprintf("delete the topic there, or use --rename %s=NEW", source.Name)
	var earlier state.Topic
	if f.current {
		earlier = *f.record
	}
	sameTopic := earlier.Plan != nil && earlier.SourceCluster == cluster && earlier.SourceTopic == source.Name
	if sameTopic && earlier.Done && !groupsOnly && earlier.SourceID == source.ID && earlier.Plan.Spans == plan.Spans {
		plan.Snapshot = earlier.Plan.Snapshot // another snapshot of an unchanged topic holds the same records
	}
	switch {
	case sameTopic && earlier.Plan.Snapshot != plan.Snapshot && (!earlier.Done || groupsOnly):
		return false, &connectors.WantSnapshotError{ID: earlier.Plan.Snapshot}
	case sameTopic && *earlier.Plan == plan && earlier.SourceID == source.ID && (earlier.Done || !groupsOnly):
		return true, nil
	case groupsOnly:
		return false, errors.New("the target holds no finished restore of it with these options, so there is nothing to set the groups on")
	case f.current && earlier.Plan == nil && !earlier.Done:
		return false, fmt.Errorf("the mirror %s writes to it; use --rename %s=NEW", earlier.Pipeline, source.Name)
	case f.held == 0:
		return false, nil
	case sameTopic && earlier.Plan.Snapshot != plan.Snapshot:
		return false, fmt.Errorf("the target already holds a restore of snapshot %s; %s", earlier.Plan.Snapshot, rename)
	case sameTopic:
		return false, fmt.Errorf("the target already holds a restore of this snapshot with other filters; repeat those, %s", rename)
	}
	return false, fmt.Errorf("the target already holds %d records that are not from this backup; %s", f.held, rename)
}

// groupsToSet returns the names of the groups that have commits on the topics that this run sets them for.
func (r *restoreSink) groupsToSet(inv *connectors.Inventory, topics []*topic) (names []string) {
	sources := map[string]bool{}
	for _, t := range r.withGroups(topics) {
		sources[t.source.Name] = true
	}
	for _, g := range inv.Groups {
		for p := range g.Commits {
			if sources[p.Topic] {
				names = append(names, g.Name)
				break
			}
		}
	}
	return names
}

// withGroups returns the topics whose groups this run sets, given those that it writes.
func (r *restoreSink) withGroups(written []*topic) []*topic {
	if r.config.GroupsOnly {
		return slices.Collect(maps.Values(r.finished))
	}
	return written
}

func (r *restoreSink) describePlan(inv *connectors.Inventory, topics []*topic, target map[string]*found, groups []string) {
	note := func(format string, args ...any) { r.env.Report.Addf(connectors.Note, format, args...) }
	if len(r.finished) > 0 && !r.config.GroupsOnly {
		var names []string
		for _, t := range r.finished {
			names = append(names, t.name)
		}
		note("already restored from snapshot %s, and left alone: %s", inv.Snapshot, listed(names))
	}
	if !r.config.DryRun {
		return
	}
	for _, t := range topics {
		how := fmt.Sprintf("a new topic %s with replication factor %d", t.name, r.replicasFor(t.source))
		if t.record.Ready {
			how = "the unfinished topic " + t.name
		} else if target[t.name].exists {
			how = "the empty topic " + t.name
		}
		var offsets int64
		for _, span := range t.source.Partitions {
			offsets += span.End - span.Start
		}
		note("would restore %s (%d partitions, up to %d records) into %s", t.source.Name, len(t.source.Partitions), offsets, how)
	}
	if len(groups) > 0 {
		note("would set the offsets of these groups: %s", listed(groups))
	}
	note("dry run of snapshot %s: nothing was written", inv.Snapshot)
}
