package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"lifeboat/connectors"
)

// anyGroup stands for groups that a cluster does not list, because the user may not see them.
const anyGroup = "any-other-group"

func isLiteral(pattern string) bool { return !strings.ContainsAny(pattern, `*?[\`) }

func (s *source) Demand(ctx context.Context, d *connectors.Demands) error {
	meta, err := s.client.Metadata(ctx, nil)
	if err != nil {
		return s.failed(err)
	}
	d.Topics = slices.DeleteFunc(slices.Sorted(maps.Keys(meta.Topics)), func(name string) bool { return !s.config.selects(name) })
	unmatched := s.config.Topics.Unmatched(d.Topics)
	for _, pattern := range unmatched {
		if isLiteral(pattern) {
			d.Topics = append(d.Topics, pattern)
		}
	}
	d.Need(s.config.Cluster, connectors.TopicResource, d.Topics, "Read", "DescribeConfigs")
	if s.config.Group != "" {
		d.Need(s.config.Cluster, connectors.GroupResource, []string{s.config.Group}, "Read")
	}
	if err := s.demandGroups(ctx, d); err != nil {
		return err
	}
	switch {
	case len(unmatched) > 0:
		return fmt.Errorf("no topic of the cluster %s matches %s; correct the pattern, or allow Read on the topics, without which they are hidden", s.config.Cluster, strings.Join(unmatched, ", "))
	case len(d.Topics) == 0:
		s.env.Report.Addf(connectors.Note, "the cluster %s has no topics that this user may see", s.config.Cluster)
	}
	return nil
}

func (s *source) demandGroups(ctx context.Context, d *connectors.Demands) error {
	if !s.env.Faithful || slices.Equal(s.config.Groups, []string{"none"}) {
		return nil
	}
	listed, err := s.client.Admin.ListGroups(ctx)
	if err != nil {
		return s.failed(fmt.Errorf("listing groups: %w", err))
	}
	names := slices.DeleteFunc(listed.Groups(), func(name string) bool { return len(s.config.Groups) > 0 && !s.config.Groups.Match(name) })
	d.Need(s.config.Cluster, connectors.GroupResource, names, "Describe")
	unseen := []string{anyGroup}
	if len(s.config.Groups) > 0 {
		unseen = slices.DeleteFunc(s.config.Groups.Unmatched(names), func(pattern string) bool { return !isLiteral(pattern) })
	}
	d.Rights = append(d.Rights, connectors.Right{
		Cluster: s.config.Cluster, Resource: connectors.GroupResource, Names: unseen, Operations: []string{"Describe"},
		Without: "groups that it may not describe are hidden from it, and their positions are not copied",
	})
	for _, name := range names { // one that may not be read is reported as a missing right
		groups, _ := s.fetchGroups(ctx, []string{name}, func(p connectors.Partition) bool { return slices.Contains(d.Topics, p.Topic) })
		if len(groups) > 0 {
			d.Groups = append(d.Groups, name)
		}
	}
	return nil
}

func (s *sink) Demand(_ context.Context, d *connectors.Demands) error {
	topics := d.Topics
	if s.config.Topic != "" {
		topics = []string{s.config.Topic}
	} else if s.env.Transform != "" {
		topics = nil // a processor may send records anywhere
	}
	d.Need(s.config.Cluster, connectors.TopicResource, topics, "Create", "Write", "DescribeConfigs")
	d.Need(s.config.Cluster, connectors.TopicResource, []string{connectors.StateTopic}, "Create", "Read", "Write")
	if s.transactional() {
		d.Need(s.config.Cluster, connectors.TransactionResource, s.env.Claims(s.transactionalID), "Write")
	}
	return nil
}
