package config

import (
	"errors"
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
)

const mostShards = 256

// validateShards checks the settings of the pipelines that workers share.
func (c *Config) validateShards() error {
	for _, name := range keys(c.Pipelines) {
		if key, err := c.checkShards(c.Pipelines[name]); err != nil {
			return &keyError{[]string{"pipelines", name, key}, err}
		}
	}
	return nil
}

func (c *Config) checkShards(p *Pipeline) (key string, err error) {
	for _, earlier := range p.After {
		if p.Shards > 0 && c.Pipelines[earlier].Shards == 0 {
			return "after", fmt.Errorf("every worker would make its own run of %s, so they could not follow it together; give it `shards` too, if only 1", earlier)
		}
	}
	switch {
	case p.Shards < 0 || p.Shards > mostShards:
		return "shards", fmt.Errorf("want 1 to %d", mostShards)
	case p.Shards == 0 && p.Coordinator != "":
		return "coordinator", errors.New("it is used only with `shards`")
	case p.Shards > 1 && p.Source.Spec.Name != "kafka":
		return "shards", errors.New("only a kafka source can be cut into shards; with 1, the other workers stand by")
	case p.Shards > 0 && p.GroupCluster() == "":
		return "shards", errors.New("the pipeline uses no cluster where its workers could meet; name one as `coordinator`")
	}
	return "", nil
}

// GroupCluster names the cluster that holds the group of the pipeline's workers:
// the coordinator, or else the sink's cluster, or else the source's.
func (p *Pipeline) GroupCluster() string {
	for _, name := range []string{p.Coordinator, p.Sink.Text("cluster"), p.Source.Text("cluster")} {
		if name != "" {
			return name
		}
	}
	return ""
}

// GroupName is the group of the workers that share a pipeline.
func GroupName(pipeline string) string { return "lifeboat." + pipeline }

// Latest returns the last time up to t that the schedule names. It is the same
// on every worker, because intervals count from a fixed moment.
func (s *Schedule) Latest(t time.Time, zone Zone) time.Time {
	if every := s.interval(); every > 0 {
		return t.Truncate(every)
	}
	const longestGap = 9 * 366 * 24 * time.Hour // between two leap days
	latest := t
	for back := time.Minute; back < 2*longestGap; back *= 2 {
		if first := s.Next(t.Add(-back), zone); !first.IsZero() && !first.After(t) {
			for at := first; !at.IsZero() && !at.After(t); at = s.Next(at, zone) {
				latest = at
			}
			break
		}
	}
	return latest
}

func (s *Schedule) interval() time.Duration {
	every, _ := s.cron.(cron.ConstantDelaySchedule)
	return every.Delay
}
