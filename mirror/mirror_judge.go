package mirror

import (
	"errors"
	"fmt"
	"slices"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

// errCopiedBack means that a topic is passed over because its records came from the target.
var errCopiedBack = errors.New("it came from the target")

// A route is where a source topic goes, and what lies behind it.
type route struct {
	source *connectors.Topic
	name   string // at the target
	via    []string
	// back is, in a failback, the source's record of having been the target's copy.
	back *state.Topic
}

// routeOf decides where a topic goes. origin is its record at the source, if it is a copy there.
func routeOf(source *connectors.Topic, origin *state.Topic, target string, names naming, failback bool) (route, error) {
	r := route{source: source, name: names.target(source.Name)}
	if origin == nil {
		return r, checkName(r.name)
	}
	r.via = append(slices.Clone(origin.Via), origin.SourceCluster)
	direct := origin.SourceCluster == target
	switch {
	case direct && origin.Done && failback:
		r.name, r.via, r.back = origin.SourceTopic, nil, origin
	case direct && origin.Done && r.name == origin.SourceTopic:
		return r, errors.New("it took over from the target's topic in a failover; add --failback to copy back what it has gained since")
	case direct && r.name == origin.SourceTopic:
		return r, fmt.Errorf("the mirror %s fills it from the target, so copying it back would make a loop; "+
			"fail over first, or give each direction a --prefix", origin.Pipeline)
	case slices.Contains(r.via, target):
		return r, errCopiedBack
	}
	return r, checkName(r.name)
}

// failbackRound returns the round of a failback to the cluster target, or 0 if no topic allows one.
func failbackRound(origins map[string]state.Topic, target string) (round int) {
	for name := range origins {
		if origins[name].Done && origins[name].SourceCluster == target {
			round = max(round, origins[name].Round+1)
		}
	}
	return round
}

// A verdict is how a mirror takes up a target topic.
type verdict int

const (
	// resume goes on with the pipeline's own copy.
	resume verdict = iota
	// fresh starts in a topic that is empty or does not exist.
	fresh
	// replace starts behind the pipeline's own old copy, and deletes that.
	replace
	// continueBack starts behind what the target had when it was the source.
	continueBack
)

// A claimant is the mirror that asks for a topic.
type claimant struct {
	pipeline, sourceCluster string
	original                bool
	// resync is set if the user lets this topic be copied afresh, and stopped if a partition of it needs that.
	resync, stopped bool
}

// judgeMirror decides whether a mirror may write a topic into what was found.
func judgeMirror(who claimant, r route, f *found) (verdict, error) {
	if f.err != nil {
		return 0, f.err
	}
	record := f.record
	own := record != nil && record.Ready && !record.Done && record.Plan == nil &&
		record.Pipeline == who.pipeline && record.SourceCluster == who.sourceCluster && record.SourceTopic == r.source.Name
	if own {
		if v, decided, err := judgeOwn(who, r, f); decided {
			return v, err
		}
	}
	switch {
	case f.endsErr != nil:
		return 0, f.endsErr
	case f.current && !record.Done && record.Plan != nil:
		return 0, fmt.Errorf("the target's %s holds an unfinished restore; finish it or delete the topic", r.name)
	case f.current && !record.Done && record.Pipeline != who.pipeline:
		return 0, fmt.Errorf("the target's %s belongs to the mirror %s; go on with that one through --name %[2]s, or use --rename or --prefix", r.name, record.Pipeline)
	case f.current && !record.Done:
		return 0, fmt.Errorf("the target's %s is this mirror's copy of %s; use --rename", r.name, record.SourceTopic)
	case r.back != nil && f.exists && f.id == r.back.SourceID:
		return continueBack, nil
	case f.held > 0:
		return 0, fmt.Errorf("the target's %s already holds %d records that are not from this mirror; delete the topic there, or use --rename %s=NEW or --prefix",
			r.name, f.held, r.source.Name)
	}
	return fresh, nil
}

// judgeOwn decides about a topic that the mirror has written before, unless it is to be judged as a new one.
func judgeOwn(who claimant, r route, f *found) (v verdict, decided bool, err error) {
	recreated := f.record.SourceID != r.source.ID && f.record.SourceID != connectors.TopicID{}
	switch {
	case !f.current && who.resync:
		return 0, false, nil
	case !f.current:
		return 0, true, fmt.Errorf("its copy %s was deleted at the target; --resync %s copies it afresh", r.name, r.source.Name)
	case f.record.Original != who.original:
		return 0, true, errors.New("its copy was begun with another setting of --failback; keep to that")
	case recreated && !who.resync:
		return 0, true, errRecreated(r.source.Name)
	case !who.resync || !recreated && !who.stopped:
		return resume, true, nil
	case f.record.Continues:
		return 0, true, fmt.Errorf("a resync would delete the target's own records from before the failover; save what you need and delete %s there first", r.name)
	}
	return replace, true, f.endsErr
}

func errRecreated(source string) error {
	return fmt.Errorf("it was deleted and created again (recreated) at the source; %s", resyncHint(source))
}
