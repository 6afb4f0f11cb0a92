package mirror

import (
	"context"

	"lifeboat/connectors"
)

// demandCopy adds what a faithful copy needs at its target.
func demandCopy(d *connectors.Demands, cluster string, n naming, further ...string) {
	topics := make([]string, len(d.Topics))
	for i, source := range d.Topics {
		topics[i] = n.target(source)
	}
	d.Need(cluster, connectors.TopicResource, topics, append(further, "Create", "Read", "Write", "Alter", "AlterConfigs")...)
	d.Need(cluster, connectors.TopicResource, []string{connectors.StateTopic}, "Create", "Read", "Write", "DescribeConfigs")
	d.Need(cluster, connectors.GroupResource, d.Groups, "Read")
}

func (r *restoreSink) Demand(_ context.Context, d *connectors.Demands) error {
	demandCopy(d, r.config.Cluster, r.config.naming())
	return nil
}

func (m *mirrorSink) Demand(_ context.Context, d *connectors.Demands) error {
	var further []string
	if !m.config.KeepDeleted || len(m.config.Resync) > 0 {
		further = append(further, "Delete")
	}
	demandCopy(d, m.config.Cluster, m.config.naming(), further...)
	if m.config.ACLs {
		d.Need(m.config.Cluster, connectors.ClusterResource, []string{""}, "Describe", "Alter")
	}
	if m.config.Delivery != atLeastOnce {
		d.Rights = append(d.Rights, connectors.Right{
			Cluster: m.config.Cluster, Resource: connectors.TransactionResource, Names: m.env.Claims(m.transactionalID),
			Operations: []string{"Write"}, NotBundled: !m.config.Failback,
		})
	}
	return nil
}
