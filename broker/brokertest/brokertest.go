// Package brokertest starts the bundled broker for a test.
package brokertest

import (
	"log/slog"
	"testing"

	"lifeboat/broker"
)

// Start runs a broker on a free loopback port and a temporary folder, without
// fsync, until the test ends. Each option may adjust its config first; Settings
// is not nil.
func Start(tb testing.TB, options ...func(*broker.Config)) *broker.Broker {
	tb.Helper()
	config := broker.Config{
		Data: tb.TempDir(), Listen: "127.0.0.1:0", Fsync: new(false), Settings: map[string]string{},
		Logger: slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	for _, option := range options {
		option(&config)
	}
	b, err := broker.Start(config)
	if err != nil {
		tb.Fatalf("start a broker: %v", err)
	}
	tb.Cleanup(func() {
		if err := b.Close(); err != nil {
			tb.Errorf("close the broker: %v", err)
		}
	})
	return b
}
