// Package broker is Lifeboat's bundled broker: one node that speaks Kafka's
// protocol. This package holds the server and a handler for each request.
// Package log stores partitions, cluster is the metadata, and group and txn are
// the coordinators.
//
// Invariants:
//   - A connection's requests take effect, and are answered, in order.
//   - A change is acknowledged only after the store has committed it.
//   - It advertises exactly the requests in its table of APIs.
package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"lifeboat/broker/cluster"
	"lifeboat/broker/disk"
	"lifeboat/broker/group"
	"lifeboat/broker/log"
	"lifeboat/broker/sasl"
	"lifeboat/broker/table"
	"lifeboat/broker/txn"
)

const nodeID = 1

// Broker is a running broker.
type Broker struct {
	config Config
	limits limits
	logger *slog.Logger
	users  *sasl.Users
	tls    *tls.Config

	fs     disk.FS
	store  *log.Store
	groups *group.Coordinator
	txns   *txn.Coordinator

	metadataTable, groupTable, txnTable table.Table

	// admin is held from checking a change of metadata until it is applied.
	admin sync.Mutex
	view  atomic.Pointer[view]
	// supplied is the partitions of a read-only broker, by topic, and else nil.
	supplied map[string][]Partition

	producerIDs producerIDs
	frames      *framePool
	decoders    decoderPool

	listener net.Listener
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	running  sync.WaitGroup
	close    func() error
}

// Start opens the data folder, recovers it if need be, and begins to serve.
func Start(config Config) (*Broker, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	fs, err := disk.Open(config.Data)
	if err != nil {
		return nil, fmt.Errorf("open data folder %s: %w", config.Data, err)
	}
	return start(config, fs, nil)
}

// start takes over fs. If supply is not nil, it runs before the first request.
func start(config Config, fs disk.FS, supply func(*Broker) error) (*Broker, error) {
	b := &Broker{config: config, fs: fs, logger: cmp.Or(config.Logger, slog.Default())}
	b.limits = readLimits(cluster.Layers{Static: config.Settings})
	b.frames, b.decoders = newFramePool(b.limits.bufferedBytes), newDecoderPool()
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.close = sync.OnceValue(b.shutDown)
	err := b.listen()
	if err == nil {
		if err = b.recover(); err != nil {
			err = fmt.Errorf("open data folder %s: %w", config.Data, explainDamage(err))
		}
	}
	if err == nil && supply != nil {
		err = supply(b)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.running.Go(b.accept)
	b.running.Go(b.keepTime)
	b.running.Go(b.keepCheckpoints)
	b.running.Go(b.keepClean)
	return b, nil
}

func explainDamage(err error) error {
	if errors.Is(err, log.ErrDamaged) {
		return fmt.Errorf("%w; nothing was deleted: put the file back from a copy, or restore a backup into a new folder", err)
	}
	return err
}

func (b *Broker) listen() (err error) {
	if b.config.TLS != nil {
		if b.tls, err = b.config.TLS.load(); err != nil {
			return err
		}
	}
	if len(b.config.Users) > 0 {
		passwords := map[string]string{}
		for _, u := range b.config.Users {
			passwords[u.Name] = u.Password
		}
		b.users = sasl.NewUsers(passwords, b.metadata)
	}
	if b.listener, err = new(net.ListenConfig).Listen(b.ctx, "tcp", b.config.listen()); err != nil {
		return fmt.Errorf("%w; choose another address to listen on", err)
	}
	return nil
}

func (b *Broker) recover() (err error) {
	names, err := b.fs.List(".")
	if err != nil {
		return err
	}
	if slices.Contains(names, "meta.properties") {
		return errors.New("it belongs to Apache Kafka; choose an empty folder, and copy the data with lifeboat mirror")
	}
	options := log.Options{Sync: b.config.Fsync == nil || *b.config.Fsync, Logger: b.logger}
	if b.store, err = log.Open(b.fs, options); err != nil {
		return err
	}
	if err := b.loadMetadata(); err != nil {
		return err
	}
	if err := b.loadCoordinators(); err != nil {
		return err
	}
	return b.store.Commit()
}

// Addr returns the host:port that the broker listens on.
func (b *Broker) Addr() string { return b.listener.Addr().String() }

// Close disconnects all clients, syncs the data and frees the folder. It may be repeated.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) shutDown() error {
	var errs []error
	b.cancel()
	if b.listener != nil {
		errs = append(errs, b.listener.Close())
	}
	b.running.Wait()
	if b.store != nil {
		errs = append(errs, b.store.Close())
	}
	return errors.Join(append(errs, b.fs.Close())...)
}
