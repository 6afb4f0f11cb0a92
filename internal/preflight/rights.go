package preflight

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"lifeboat/connectors"
)

// operations is a set of ACL operations as Kafka sends it, one bit for each.
type operations int32

const (
	// untold is what a broker sends if it does not work out what a user may do.
	untold     operations = math.MinInt32
	everything operations = math.MaxInt32
)

func bit(op kmsg.ACLOperation) operations { return 1 << op }

func (o operations) lacks(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		op, _ := kmsg.ParseACLOperation(name)
		return o&bit(op) != 0
	})
}

// tryRight reports each set of operations that the user lacks, with where.
func (c *cluster) tryRight(ctx context.Context, right connectors.Right, r *Result) {
	if right.NotBundled && c.bundled {
		return
	}
	allowed, err := map[connectors.Resource]func(context.Context, []string) (map[string]operations, error){
		connectors.TopicResource: c.onTopics, connectors.GroupResource: oneByOne(c.onGroup),
		connectors.ClusterResource: c.onCluster, connectors.TransactionResource: oneByOne(c.onTransaction),
	}[right.Resource](ctx, right.Names)
	if err != nil {
		r.Problems = append(r.Problems, fmt.Sprintf("cluster %s: %v", c.name, err))
		return
	}
	var sets []string
	lacking := map[string][]string{}
	for _, name := range right.Names {
		if note := "the cluster " + c.name + " does not say what this user may do, so some rights were not checked"; allowed[name] == untold {
			r.Notes = slices.Compact(append(r.Notes, note))
		} else if set := strings.Join(allowed[name].lacks(right.Operations), ", "); set != "" {
			if lacking[set] = append(lacking[set], name); !slices.Contains(sets, set) {
				sets = append(sets, set)
			}
		}
	}
	for _, set := range sets {
		text := c.describeLack(right.Resource, lacking[set], set)
		if right.Without == "" {
			r.Problems = append(r.Problems, text)
		} else {
			r.Notes = append(r.Notes, text+"; until then "+right.Without)
		}
	}
}

func (c *cluster) describeLack(resource connectors.Resource, names []string, set string) string {
	const most = 5
	what := "the cluster itself"
	if resource != connectors.ClusterResource {
		what = strings.ReplaceAll(string(resource), "-", " ") + " " + strings.Join(names[:min(len(names), most)], ", ")
	}
	if len(names) > most {
		what += fmt.Sprintf(" and %d more", len(names)-most)
	}
	user := "this user"
	if sasl := c.settings.SASL; sasl != nil && sasl.Username != "" {
		user = "User:" + sasl.Username
	}
	return fmt.Sprintf("an ACL is missing in the cluster %s: allow %s %s on %s", c.name, user, set, what)
}

// onTopics counts Create as allowed on a topic that is there, or that the cluster would agree to make.
func (c *cluster) onTopics(ctx context.Context, names []string) (map[string]operations, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = true
	for i := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &names[i]})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("asking about topics: %w", err)
	}
	allowed, create := map[string]operations{}, bit(kmsg.ACLOperationCreate)
	var absent []string
	for _, t := range resp.Topics {
		may := operations(t.AuthorizedOperations)
		if t.Topic == nil || t.ErrorCode == kerr.TopicAuthorizationFailed.Code {
			continue
		}
		if may != untold && t.ErrorCode == 0 {
			may |= create
		} else if may != untold && may&create == 0 {
			absent = append(absent, *t.Topic)
		}
		allowed[*t.Topic] = may
	}
	// A topic's own rights do not show the right to create any topic.
	for some := range slices.Chunk(absent, 500) {
		answers, err := c.client.Admin.ValidateCreateTopics(ctx, 1, 1, nil, some...)
		if err != nil {
			return nil, fmt.Errorf("asking whether topics may be created: %w", err)
		}
		for name, answer := range answers {
			if !errors.Is(answer.Err, kerr.TopicAuthorizationFailed) {
				allowed[name] |= create
			}
		}
	}
	return allowed, nil
}

func (c *cluster) onCluster(ctx context.Context, _ []string) (map[string]operations, error) {
	req := kmsg.NewPtrDescribeClusterRequest()
	req.IncludeClusterAuthorizedOperations = true
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return map[string]operations{"": untold}, ctx.Err()
	}
	return map[string]operations{"": operations(resp.ClusterAuthorizedOperations)}, nil
}

// oneByOne asks about each name with requests of its own, many at a time: a cluster may have thousands of groups.
func oneByOne(ask func(context.Context, string) (operations, error)) func(context.Context, []string) (map[string]operations, error) {
	return func(ctx context.Context, names []string) (map[string]operations, error) {
		answers := make([]operations, len(names))
		all, ctx := errgroup.WithContext(ctx)
		all.SetLimit(64)
		for i, name := range names {
			all.Go(func() (err error) {
				answers[i], err = ask(ctx, name)
				return err
			})
		}
		err := all.Wait()
		allowed := make(map[string]operations, len(names))
		for i, name := range names {
			allowed[name] = answers[i]
		}
		return allowed, err
	}
}

// onGroup sends a heartbeat from a member that cannot exist: Kafka tells what a
// user may do only for groups that are there, but refuses before it looks.
func (c *cluster) onGroup(ctx context.Context, name string) (operations, error) {
	err := c.findCoordinator(ctx, name, 0)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return 0, nil
	} else if kerr.IsRetriable(err) {
		return 0, fmt.Errorf("no broker coordinates groups: %w; see that offsets.topic.replication.factor is no more than the number of brokers", err)
	}
	var resp *kmsg.HeartbeatResponse
	if err == nil {
		resp, err = (&kmsg.HeartbeatRequest{Group: name, Generation: -1, MemberID: "lifeboat-check"}).RequestWith(ctx, c.client)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("asking about the group %s: %w", name, err)
	case resp.ErrorCode == kerr.GroupAuthorizationFailed.Code:
		return bit(kmsg.ACLOperationDescribe), nil
	}
	return everything, nil
}

// onTransaction aborts as a producer that cannot exist. Claiming the id would fence a running pipeline.
func (c *cluster) onTransaction(ctx context.Context, id string) (operations, error) {
	err := c.findCoordinator(ctx, id, 1)
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return 0, nil
	}
	var resp *kmsg.EndTxnResponse
	if err == nil {
		resp, err = (&kmsg.EndTxnRequest{TransactionalID: id, ProducerID: math.MaxInt64}).RequestWith(ctx, c.client)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("it does not offer transactions: %w; see that transaction.state.log.replication.factor is no more than "+
			"the number of brokers, or accept repeats after a crash with `delivery: at_least_once`", err)
	case resp.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code:
		return 0, nil
	}
	return everything, nil
}

// findCoordinator waits a little, because the first such request makes the cluster create a topic.
func (c *cluster) findCoordinator(ctx context.Context, key string, kind int8) error {
	for deadline := time.Now().Add(8 * time.Second); ; {
		resp, err := (&kmsg.FindCoordinatorRequest{CoordinatorKey: key, CoordinatorType: kind}).RequestWith(ctx, c.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}
