package harness

import (
	"os"
	"os/exec"
	"strings"
)

const duckScript = `
import sys, time, duckdb
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET enable_progress_bar = false")
began = time.perf_counter()
rows = db.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - began, file=sys.stderr)
for row in rows:
    print(*("NULL" if cell is None else cell for cell in row), sep="|")
`

// DuckDBCommand prepares DuckDB to run statements. It prints the last one's result, a line for
// each row with | between its columns, and on stderr the seconds that they took.
func DuckDBCommand(t T, sql string) *exec.Cmd {
	t.Helper()
	Install(t, "duckdb")
	cmd := exec.Command("python3", "-c", duckScript, sql)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+Cache("duckdb-2.0.1"), "PYTHONIOENCODING=utf-8", "TZ=UTC")
	return cmd
}

// DuckDB returns what [DuckDBCommand] prints.
func DuckDB(t T, sql string) string {
	t.Helper()
	return strings.TrimSuffix(Spawn(t, DuckDBCommand(t, sql)).Expect(t, 0).Stdout, "\n")
}
