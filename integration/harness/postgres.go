package harness

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// PostgresServer is a running PostgreSQL that allows logical replication.
type PostgresServer struct {
	*Process
	Addr string
	args []string
}

// Postgres is one server for the whole package of tests. It does not sync its files.
var Postgres = Shared(func(t T) *PostgresServer { return StartPostgres(t, "fsync=off") })

// PostgresTool returns the path of one of the server's programs: from PATH if initdb is there, or else from Debian's newest package.
func PostgresTool(t T, name string) string {
	t.Helper()
	Install(t, "postgres")
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	initdb, err := filepath.EvalSymlinks(found[len(found)-1]) // the others may have no link beside its own
	Check(t, err)
	return filepath.Join(filepath.Dir(initdb), name)
}

// nobody is the user that runs the server when the tests are run by root, whom it refuses.
const nobody = 65534

func unprivileged(args ...string) *exec.Cmd {
	if os.Geteuid() == 0 {
		args = append([]string{"setpriv", fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups", "--pdeathsig=QUIT"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = "/"
	return cmd
}

// StartPostgres starts a server on an empty folder, with "name=value" settings.
func StartPostgres(t T, settings ...string) *PostgresServer {
	t.Helper()
	dir, s := TempDir(t), &PostgresServer{Addr: FreeAddr(t)}
	if os.Geteuid() == 0 {
		Check(t, os.Chown(dir, nobody, nobody))
	}
	Spawn(t, unprivileged(PostgresTool(t, "initdb"), "-D", dir, "-U", "postgres", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")).Expect(t, 0)
	host, port, _ := net.SplitHostPort(s.Addr)
	s.args = []string{PostgresTool(t, "postgres"), "-D", dir, "-h", host, "-p", port, "-k", ""}
	for _, setting := range append([]string{"wal_level=logical", "max_replication_slots=100", "max_wal_senders=40"}, settings...) {
		s.args = append(s.args, "-c", setting)
	}
	s.start(t)
	return s
}

func (s *PostgresServer) start(t T) {
	t.Helper()
	p := Spawn(t, unprivileged(s.args...))
	t.Cleanup(func() { // so that it ends its children and frees its shared memory
		p.Signal(syscall.SIGQUIT)
		<-p.Done()
	})
	s.Process = p
	s.Await(t, "Postgres to answer", func() error {
		conn, err := pgx.Connect(Context(t), PostgresURL(s.Addr, "postgres"))
		if err == nil {
			err = conn.Close(Context(t))
		}
		return err
	})
}

// Restart shuts the server down as pg_ctl does by default, and starts it again.
func (s *PostgresServer) Restart(t T) {
	t.Helper()
	s.Signal(syscall.SIGINT)
	s.Expect(t, 0)
	s.start(t)
}

// PostgresURL names a database at an address, which may be that of a proxy.
func PostgresURL(addr, database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", Password, addr, database)
}

// Database is a database and one session in it.
type Database struct {
	Name, URL string
	Conn      *pgx.Conn
}

// NewDatabase creates a database and runs statements in it.
func (s *PostgresServer) NewDatabase(t T, sql string) *Database {
	t.Helper()
	name := strings.ReplaceAll(Name("db"), "-", "_")
	admin := (&Database{URL: PostgresURL(s.Addr, "postgres")}).Session(t)
	admin.Exec(t, "CREATE DATABASE "+name)
	Check(t, admin.Conn.Close(Context(t)))
	db := (&Database{Name: name, URL: PostgresURL(s.Addr, name)}).Session(t)
	db.Exec(t, sql)
	return db
}

// Session opens another session in the database.
func (d *Database) Session(t T) *Database {
	t.Helper()
	conn, err := pgx.Connect(Context(t), d.URL+"&timezone=UTC&default_query_exec_mode=simple_protocol")
	Check(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return &Database{Name: d.Name, URL: d.URL, Conn: conn}
}

// Exec runs statements.
func (d *Database) Exec(t T, sql string, args ...any) {
	t.Helper()
	_, err := d.Conn.Exec(Context(t), sql, args...)
	Check(t, err)
}

// Query returns a result as text: a line for each row, with | between its columns.
func (d *Database) Query(t T, sql string, args ...any) string {
	t.Helper()
	rows, _ := d.Conn.Query(Context(t), sql, args...)
	lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
		var cells []string
		for _, value := range row.RawValues() {
			if value == nil {
				value = []byte("NULL")
			}
			cells = append(cells, string(value))
		}
		return strings.Join(cells, "|"), nil
	})
	Check(t, err)
	return strings.Join(lines, "\n")
}

// Differs reports how a query's result differs from want.
func (d *Database) Differs(t T, sql, want string) error {
	t.Helper()
	if got := d.Query(t, sql); got != want {
		return fmt.Errorf("%s\ngives:\n%.2000s\nwant:\n%.2000s", sql, got, want)
	}
	return nil
}
