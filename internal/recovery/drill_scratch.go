package recovery

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"lifeboat/broker"
	"lifeboat/broker/disk"
	"lifeboat/internal/kafkaclient"
)

const scratchPrefix = "lifeboat-drill-"

// A scratch is a broker that lasts for one drill. It holds decrypted records,
// so its folder and its port are closed to other users of the machine.
type scratch struct {
	dir     string
	broker  *broker.Broker
	cluster kafkaclient.Config
}

func startScratch(parent string, log *slog.Logger) (*scratch, error) {
	parent = cmp.Or(parent, os.TempDir())
	sweep(parent)
	dir, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	user := broker.User{Name: "drill", Password: rand.Text()}
	never := strconv.Itoa(math.MaxInt32)
	b, err := broker.Start(broker.Config{
		Data: dir, Listen: "127.0.0.1:0", Fsync: new(false), Users: []broker.User{user}, Logger: log,
		// The copy must stay as it was restored until it has been read.
		Settings: map[string]string{"log.cleaner.backoff.ms": never, "log.retention.check.interval.ms": never},
	})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	login := &kafkaclient.SASL{Mechanism: "plain", Username: user.Name, Password: user.Password}
	return &scratch{dir, b, kafkaclient.Config{Brokers: []string{b.Addr()}, SASL: login}}, nil
}

func (s *scratch) close() error { return errors.Join(s.broker.Close(), os.RemoveAll(s.dir)) }

// sweep removes, as far as it can, the folders of drills that were killed. A
// running drill's broker holds its folder's lock.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Minute {
			continue // its broker may not have taken the lock yet
		}
		dir := filepath.Join(parent, entry.Name())
		if folder, err := disk.Open(dir); err == nil {
			_ = os.RemoveAll(dir)
			_ = folder.Close()
		}
	}
}
