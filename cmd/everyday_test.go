package cmd

import (
	"log/slog"

	"github.com/rogpeppe/go-internal/testscript"

	"lifeboat/broker"
)

// `broker NAME` runs a broker for the rest of the script, and puts its address in $NAME.
func init() {
	scriptCommands["broker"] = func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) != 1 {
			ts.Fatalf("usage: broker NAME")
		}
		b, err := broker.Start(broker.Config{Data: ts.MkAbs("broker-" + args[0]), Listen: "127.0.0.1:0", Fsync: new(false), Logger: slog.New(slog.DiscardHandler)})
		ts.Check(err)
		ts.Defer(func() { ts.Check(b.Close()) })
		ts.Setenv(args[0], b.Addr())
	}
}
