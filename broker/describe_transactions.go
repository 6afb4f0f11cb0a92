package broker

import (
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/refusal"
	"lifeboat/broker/txn"
)

func (s *session) describeTransactions(r *kmsg.DescribeTransactionsRequest, response *kmsg.DescribeTransactionsResponse) {
	for _, id := range distinct(r.TransactionalIDs) {
		out := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, StartTimestamp: -1}
		var state txn.State
		out.ErrorCode = refusal.Code(s.consult(s.authorize(opDescribe, onTransaction, id), func(c *seat) error {
			var found bool
			if state, found = c.txns.Describe(id); !found {
				return kerr.TransactionalIDNotFound
			}
			return nil
		}))
		out.State, out.TimeoutMillis = string(state.Status), int32(state.Timeout.Milliseconds())
		out.ProducerID, out.ProducerEpoch = state.Producer.ID, state.Producer.Epoch
		if !state.Started.IsZero() {
			out.StartTimestamp = state.Started.UnixMilli()
		}
		for _, name := range slices.Sorted(maps.Keys(state.Partitions)) {
			if s.maySee(name) {
				out.Topics = append(out.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: name, Partitions: state.Partitions[name]})
			}
		}
		response.TransactionStates = append(response.TransactionStates, out)
	}
}

func (s *session) listTransactions(r *kmsg.ListTransactionsRequest, response *kmsg.ListTransactionsResponse) {
	known := []txn.Status{txn.Empty, txn.Ongoing, txn.PrepareCommit, txn.PrepareAbort, txn.CompleteCommit, txn.CompleteAbort, "Dead", "PrepareEpochFence"}
	response.UnknownStateFilters = slices.DeleteFunc(slices.Clone(r.StateFilters), func(name string) bool { return slices.Contains(known, txn.Status(name)) })
	expression := orZero(r.TransactionalIDPattern)
	pattern, err := regexp.Compile(expression)
	if err != nil {
		response.ErrorCode = kerr.InvalidRegularExpression.Code
		return
	}
	pattern.Longest()
	c, err := s.coordinator()
	if err != nil {
		response.ErrorCode = s.listingCode(err)
		return
	}
	for _, state := range c.txns.List() {
		switch {
		case len(r.StateFilters) > 0 && !slices.Contains(r.StateFilters, string(state.Status)):
		case len(r.ProducerIDFilters) > 0 && !slices.Contains(r.ProducerIDFilters, state.Producer.ID):
		case r.DurationFilterMillis >= 0 && time.Since(state.Started).Milliseconds() <= r.DurationFilterMillis:
		case expression != "" && pattern.FindString(state.ID) != state.ID:
		case s.authorize(opDescribe, onTransaction, state.ID) == nil:
			response.TransactionStates = append(response.TransactionStates,
				kmsg.ListTransactionsResponseTransactionState{TransactionalID: state.ID, ProducerID: state.Producer.ID, TransactionState: string(state.Status)})
		}
	}
}

func (s *session) describeProducers(r *kmsg.DescribeProducersRequest, response *kmsg.DescribeProducersResponse) {
	for _, rt := range distinctBy(r.Topics, func(rt kmsg.DescribeProducersRequestTopic) string { return rt.Topic }) {
		out := kmsg.DescribeProducersResponseTopic{Topic: rt.Topic}
		t, err := s.topicNamed(opRead, rt.Topic)
		for _, p := range distinct(rt.Partitions) {
			one := kmsg.DescribeProducersResponseTopicPartition{Partition: p, ErrorCode: refusal.Code(err)}
			if err == nil {
				_, unled := t.readable(p, -1)
				one.ErrorCode = refusal.Code(unled)
			}
			if one.ErrorCode == 0 && t.replicas[p] != nil {
				for _, active := range t.replicas[p].Log.Producers() {
					one.ActiveProducers = append(one.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
						ProducerID: active.ID, ProducerEpoch: int32(active.Epoch), LastSequence: active.LastSequence,
						LastTimestamp: active.LastTime, CurrentTxnStartOffset: active.OpenSince,
					})
				}
			}
			out.Partitions = append(out.Partitions, one)
		}
		response.Topics = append(response.Topics, out)
	}
}
