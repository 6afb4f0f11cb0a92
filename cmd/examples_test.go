package cmd

import (
	"net"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// `example NAME` copies an example config, and the samples that it may read, to configs.
	scriptCommands["example"] = func(ts *testscript.TestScript, _ bool, args []string) {
		from, to := filepath.Join(ts.Getenv("REPO"), "configs"), ts.MkAbs("configs")
		ts.Check(os.RemoveAll(to))
		ts.Check(os.CopyFS(filepath.Join(to, "samples"), os.DirFS(filepath.Join(from, "samples"))))
		ts.Check(os.WriteFile(filepath.Join(to, args[0]), []byte(ts.ReadFile(filepath.Join(from, args[0]))), 0o600))
	}
	// `unused-address NAME` puts a loopback address in a variable.
	scriptCommands["unused-address"] = func(ts *testscript.TestScript, _ bool, args []string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		ts.Check(err)
		ts.Setenv(args[0], listener.Addr().String())
		ts.Check(listener.Close())
	}
}
