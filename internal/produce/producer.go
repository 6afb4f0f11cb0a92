package produce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/internal/kafkaclient"
)

const (
	coordinatorPatience = 45 * time.Second
	abortPatience       = 2 * time.Second
)

// ErrNoTransactions means that the cluster does not offer transactions.
var ErrNoTransactions = errors.New("the cluster does not offer transactions")

// Fenced reports whether err says that the writer's transactional id was taken
// over or its transaction timed out. Kafka does not always tell which, and
// opening the id again would fence a successor, so check for one first.
func Fenced(err error) bool {
	for _, code := range []error{
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping,
		kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.TransactionCoordinatorFenced,
	} {
		if errors.Is(err, code) {
			return true
		}
	}
	return false
}

// Transient reports whether a new writer may succeed where one failed with err.
func Transient(err error) bool {
	return kafkaclient.Transient(err) || coordinatorBusy(err) ||
		errors.Is(err, kerr.OutOfOrderSequenceNumber) || errors.Is(err, kerr.UnknownProducerID)
}

func coordinatorBusy(err error) bool {
	return errors.Is(err, kerr.ConcurrentTransactions) || errors.Is(err, kerr.CoordinatorLoadInProgress) || coordinatorMoved(err)
}

func coordinatorMoved(err error) bool {
	return errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.NotCoordinator)
}

// A producer is an id and epoch, and the talk with its transaction coordinator.
type producer struct {
	client          *kafkaclient.Client
	transactionalID *string
	timeout         time.Duration

	// These change only between transactions.
	id       int64
	epoch    int16
	version2 bool // KIP-890: partitions join by themselves, and each transaction has its own epoch

	turn chan struct{} // held by a flight whose partitions are joining

	mu          sync.Mutex
	ending      bool // a commit was acknowledged, and its markers may not be written yet
	coordinator *kafkaclient.Conn
}

func newProducer(ctx context.Context, client *kafkaclient.Client, options Options) (*producer, error) {
	p := &producer{client: client, id: -1, epoch: -1, turn: make(chan struct{}, 1), timeout: transactionTimeout(options.BytesPerSecond)}
	if options.Mode == Transactional {
		p.transactionalID = &options.TransactionalID
	}
	var waitingSince time.Time
	var blocked error
	err := p.ask(ctx, coordinatorPatience, func() error {
		err := p.init(ctx)
		switch {
		case options.EndPatience == 0 || !errors.Is(err, kerr.ConcurrentTransactions):
		case waitingSince.IsZero():
			waitingSince = time.Now()
		case time.Since(waitingSince) > options.EndPatience:
			blocked, err = err, nil
		}
		return err
	})
	if err = cmp.Or(err, blocked); err != nil {
		p.close(false)
		return nil, fmt.Errorf("getting a producer id: %w", err)
	}
	return p, nil
}

// transactionTimeout leaves time for a few large fetches to pass a bandwidth
// cap, within the limit that brokers have by default.
func transactionTimeout(bytesPerSecond int64) time.Duration {
	if bytesPerSecond == 0 {
		return time.Minute
	}
	return min(time.Minute+time.Duration(64<<20/bytesPerSecond)*time.Second, 15*time.Minute)
}

// ask repeats a request for as long as the coordinator is busy or moving.
func (p *producer) ask(ctx context.Context, patience time.Duration, request func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Poll(ctx, patience, func() (bool, error) {
		err := p.findCoordinator(ctx)
		if err == nil {
			err = request()
		}
		if coordinatorMoved(err) && p.coordinator != nil {
			p.coordinator.Close()
		}
		return !coordinatorBusy(err), err
	})
}

func (p *producer) findCoordinator(ctx context.Context) error {
	if p.transactionalID == nil || p.coordinator != nil && p.coordinator.Err() == nil {
		return nil
	}
	req := kmsg.NewPtrFindCoordinatorRequest()
	req.CoordinatorKey, req.CoordinatorType = *p.transactionalID, 1
	resp, err := req.RequestWith(ctx, p.client)
	if err == nil {
		err = kafkaclient.Error(resp.ErrorCode, resp.ErrorMessage)
	}
	if err != nil {
		return err
	}
	conn, err := p.client.Dial(ctx, net.JoinHostPort(resp.Host, strconv.Itoa(int(resp.Port))))
	if err != nil {
		return err
	}
	p.coordinator = conn
	if !conn.Supports(int16(kmsg.EndTxn)) {
		return ErrNoTransactions
	}
	if p.id < 0 {
		p.version2 = conn.Feature("transaction.version") >= 2
	}
	return nil
}

// init gets the first id or, given the current one, moves to its next epoch.
func (p *producer) init(ctx context.Context) (err error) {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = p.transactionalID, int32(p.timeout.Milliseconds())
	req.ProducerID, req.ProducerEpoch = p.id, p.epoch
	var raw kmsg.Response
	if p.transactionalID == nil {
		raw, err = p.client.Request(ctx, req)
	} else {
		raw, err = p.coordinator.Send(ctx, req, kafkaclient.MaxVersion(5)).Wait(ctx)
	}
	if err != nil {
		return err
	}
	resp := raw.(*kmsg.InitProducerIDResponse)
	if resp.ErrorCode == 0 {
		p.id, p.epoch = resp.ProducerID, resp.ProducerEpoch
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// maxProduceVersion keeps to the older protocol where the cluster has not
// enabled the newer, which it would accept and then leave hanging.
func (p *producer) maxProduceVersion() int16 {
	if p.transactionalID != nil && !p.version2 {
		return 11
	}
	return math.MaxInt16
}

// enlist adds partitions to the transaction, where the older protocol needs that.
func (p *producer) enlist(ctx context.Context, parts []part) error {
	if p.transactionalID == nil || p.version2 {
		return nil
	}
	joining := map[string][]int32{}
	for _, part := range parts {
		if to := &part.lane.to; part.first {
			joining[to.Topic] = append(joining[to.Topic], to.Partition)
		}
	}
	if len(joining) == 0 {
		return nil
	}
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: *p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch}
	for topic, partitions := range joining {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: partitions})
	}
	return p.ask(ctx, deferPatience, func() error {
		resp, err := p.coordinator.Send(ctx, req, kafkaclient.MaxVersion(3)).Wait(ctx)
		if err != nil {
			return err
		}
		return enlistError(resp.(*kmsg.AddPartitionsToTxnResponse))
	})
}

func enlistError(resp *kmsg.AddPartitionsToTxnResponse) error {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 && p.ErrorCode != kerr.OperationNotAttempted.Code {
				return &LaneError{t.Topic, p.Partition, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
	}
	return nil
}

// commit ends the transaction, and reports whether sequences start afresh.
func (p *producer) commit(ctx context.Context) (newEpoch bool, err error) {
	if err := p.ask(ctx, coordinatorPatience, func() error { return p.end(ctx, true) }); err != nil {
		return false, fmt.Errorf("committing the transaction: %w", err)
	}
	return p.version2, nil
}

func (p *producer) end(ctx context.Context, commit bool) error {
	req := &kmsg.EndTxnRequest{TransactionalID: *p.transactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit}
	version := int16(4)
	if p.version2 {
		version = 5
	}
	raw, err := p.coordinator.Send(ctx, req, kafkaclient.MaxVersion(version)).Wait(ctx)
	if err != nil {
		return err
	}
	resp := raw.(*kmsg.EndTxnResponse)
	if resp.ErrorCode == 0 && p.version2 {
		p.id, p.epoch, p.ending = resp.ProducerID, resp.ProducerEpoch, true
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (p *producer) close(abort bool) {
	if abort {
		ctx, cancel := context.WithTimeout(context.Background(), abortPatience)
		defer cancel()
		// Both ways raise the epoch, so that a batch still on its way is refused.
		// If they fail, the next writer or the timeout aborts the transaction.
		_ = p.ask(ctx, 0, func() error {
			if p.version2 {
				return p.end(ctx, false)
			}
			return p.init(ctx)
		})
	}
	if p.coordinator != nil {
		p.coordinator.Close()
	}
}
