//go:build interop

package operate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"lifeboat/integration/harness"
)

func TestHostileConfigsAreRefusedInLittleTimeAndMemory(t *testing.T) {
	t.Parallel()
	const mostMemory, mostCPU = 200 << 20, 5 * time.Second
	repeat := func(n int, format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i, i+1)
		}
		return text.String()
	}
	long := strings.Repeat("n", 70)
	for name, c := range map[string]struct{ text, want string }{
		"aliases of aliases":       {"x-0: &a0 [x]\n" + repeat(25, "x-%[2]d: &a%[2]d ["+strings.Repeat("*a%[1]d, ", 9)+"]\n"), "passes the limit"},
		"merges of merges":         {"x-0: &a0 {a: b}\n" + repeat(12, "x-%[2]d: &a%[2]d {<<: ["+strings.Repeat("*a%[1]d, ", 9)+"]}\n") + "<<: *a12", "passes the limit"},
		"aliases of a long text":   {"x-0: &a " + strings.Repeat("x", 500_000) + "\nx-1: [" + strings.Repeat("*a,", 100_000) + "]", "passes the limit"},
		"a file that names itself": {"x-0: " + strings.Repeat("x", 500_000) + "\nstate_dir: " + strings.Repeat("${file:c.yaml}", 30_000), "passes the limit"},
		"deep nesting":             {"x-0: " + strings.Repeat("[", 1_000_000), "not valid YAML"},
		"many tiny values":         {"x-0: [" + strings.Repeat("a,", 520_000) + "]", "passes the limit"},
		"a long file":              {strings.Repeat("# comment\n", 200_000), "larger than the limit"},
		"many near misses": {
			"clusters:\n" + repeat(3000, "  "+long+"%d-%d: {brokers: a:1}\n") + "pipelines:\n  p:\n    coordinator: x\n" + repeat(3000, "  p%d: {coordinator: "+long+"%d}\n"),
			"no such name",
		},
	} {
		check := harness.Start(t, "check", harness.WriteFile(t, "c.yaml", c.text))
		harness.Mentions(t, check.Expect(t, 2).Stderr, c.want)
		if t.Logf("%s: %d MiB, %s", name, check.PeakRSS()>>20, check.CPU()); check.PeakRSS() > mostMemory || check.CPU() > mostCPU {
			t.Errorf("%s: that is too much", name)
		}
	}
}
