package mirror

import (
	"testing"

	"lifeboat/connectors"
)

func TestANewTopicSurvivesOneBrokerWhereTheTargetAsksForReplicas(t *testing.T) {
	for _, c := range []struct {
		source, want int16
		least        string
		brokers      int
	}{
		{source: 1, least: "1", brokers: 3, want: 1},
		{source: 3, least: "1", brokers: 1, want: 1},
		{source: 1, least: "2", brokers: 3, want: 3},
		{source: 4, least: "2", brokers: 5, want: 4},
	} {
		s := &session{Cluster: &Cluster{brokers: c.brokers}}
		s.defaults = map[string]string{minInSync: c.least}
		if got := s.replicasFor(&connectors.Topic{ReplicationFactor: c.source}); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
