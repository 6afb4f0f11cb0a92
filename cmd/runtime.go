package cmd

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/pprof"

	"lifeboat/connectors"
)

// fitRuntime keeps Go's heap close to the memory budget, unless GOMEMLIMIT says
// otherwise. Buffers are pooled and hold no pointers, so collecting is cheap,
// and the limit only stops garbage from piling up beside them.
func fitRuntime(budget connectors.Size) {
	const overhead = 16 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(budget) + overhead)
	}
}

// profiled writes a CPU profile of run to the file that LIFEBOAT_CPU_PROFILE names, if any.
func profiled(run func() error) error {
	path := os.Getenv("LIFEBOAT_CPU_PROFILE")
	if path == "" {
		return run()
	}
	f, err := os.Create(path)
	if err != nil {
		return usagef("LIFEBOAT_CPU_PROFILE: %w", err)
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return errors.Join(fmt.Errorf("start the CPU profile: %w", err), f.Close())
	}
	err = run()
	pprof.StopCPUProfile()
	return errors.Join(err, f.Close())
}
