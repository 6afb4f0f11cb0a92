// Package broker is Lifeboat's bundled broker, which speaks Kafka's protocol
// alone or as one node of a cluster. This package holds the server and a handler
// for each request. Package log stores partitions, cluster is the metadata, and
// group and txn are the coordinators. In a cluster, quorum replicates the
// metadata, replica and link the partitions, all over peer.
//
// Invariants:
//   - A connection's requests take effect, and are answered, in order.
//   - A change is acknowledged only after the store has committed it and,
//     unless the client waives that, every in-sync replica has too.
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
	"lifeboat/broker/link"
	"lifeboat/broker/log"
	"lifeboat/broker/quorum"
	"lifeboat/broker/sasl"
	"lifeboat/broker/table"
)

// Broker is a running broker.
type Broker struct {
	node   int32
	config Config
	limits limits
	logger *slog.Logger
	users  *sasl.Users
	tls    *tls.Config

	fs    disk.FS
	store *log.Store
	seat  atomic.Pointer[seat]

	metadataTable    table.Table    // of a single node
	quorum           *quorum.Quorum // nil on a single node, as is hub
	hub              *link.Hub
	review, reseated chan struct{}
	welcomed         chan struct{} // closed when the node first has its cluster's metadata

	// admin is held from checking a change of metadata until it is applied.
	admin sync.Mutex
	view  atomic.Pointer[view]
	// supplied is the partitions of a read-only broker, by topic, and else nil.
	supplied map[string][]Partition

	counters    counters
	producerIDs producerIDs
	frames      *framePool
	decoders    decoderPool

	listener net.Listener
	ctx      context.Context // ends with Close
	cancel   context.CancelFunc
	running  sync.WaitGroup
	close    func() error
}

// Start opens the data folder, recovers it if need be, and begins to serve. A
// node of a cluster turns clients away until it has joined the others.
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
	config.Settings = config.withDefaults()
	b := &Broker{node: singleNode, config: config, fs: fs, logger: cmp.Or(config.Logger, slog.Default())}
	b.review, b.reseated, b.welcomed = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	b.view.Store(&view{State: &cluster.State{}})
	b.limits = readLimits(cluster.Layers{Static: config.Settings})
	b.frames, b.decoders = newFramePool(b.limits.bufferedBytes), newDecoderPool()
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.close = sync.OnceValue(b.shutDown)
	err := b.listen()
	if err == nil {
		if err = b.recover(); err != nil {
			err = fmt.Errorf("open data folder %s: %w", config.Data, b.explainDamage(err))
		}
	}
	if err == nil && supply != nil {
		err = supply(b)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.running.Go(b.accept)
	b.startUpkeep()
	return b, nil
}

func (b *Broker) explainDamage(err error) error {
	switch {
	case !errors.Is(err, log.ErrDamaged):
		return err
	case len(b.config.Peers) > 0:
		return fmt.Errorf("%w; nothing was deleted: start the node on an empty folder and it will copy its partitions from the others", err)
	}
	return fmt.Errorf("%w; nothing was deleted: put the file back from a copy, or restore a backup into a new folder", err)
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
	if slices.Contains(names, quorum.Folder) && len(b.config.Peers) == 0 {
		return errors.New("it belongs to a node of a cluster; start that with its node id and peers, and see --last-survivor if the others are lost")
	}
	options := log.Options{Sync: b.config.Fsync == nil || *b.config.Fsync, Logger: b.logger}
	if b.store, err = log.Open(b.fs, options); err != nil {
		return err
	}
	if members, err := b.fs.List(quorum.Folder); b.store.History().Shared && !slices.Contains(members, "member.json") {
		return errors.Join(err, fmt.Errorf("it has the partitions of a node of a cluster, but not its %s/ folder, which says what they are; "+
			"put that back, or start the node on an empty folder", quorum.Folder))
	}
	alone, err := b.loadAlone()
	if err != nil {
		return err
	}
	if len(b.config.Peers) == 0 {
		return b.startAlone(alone)
	}
	b.node = b.config.Node
	return b.startClustered(alone)
}

// Addr returns the host:port that the broker listens on.
func (b *Broker) Addr() string { return b.listener.Addr().String() }

// Close hands the node's partitions to other nodes, disconnects all clients,
// syncs the data and frees the folder. It may be repeated.
func (b *Broker) Close() error { return b.close() }

func (b *Broker) shutDown() error {
	var errs []error
	if b.quorum != nil {
		errs = append(errs, b.leaveCluster())
	}
	b.cancel()
	if b.listener != nil {
		errs = append(errs, b.listener.Close())
	}
	if b.quorum != nil {
		errs = append(errs, b.quorum.Close())
		b.hub.Wait()
	}
	b.running.Wait()
	if b.store != nil {
		errs = append(errs, b.store.Close())
	}
	return errors.Join(append(errs, b.fs.Close())...)
}
