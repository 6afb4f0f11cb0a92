package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// Root is the module's folder, found from the working directory.
func Root(t T) string {
	t.Helper()
	dir, err := os.Getwd()
	Check(t, err)
	for ; !exists(filepath.Join(dir, "go.mod")); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			t.Fatalf("run this from inside the repository")
		}
	}
	return dir
}

// Cache names something in the folder of installed tools.
func Cache(elem ...string) string {
	dir := os.Getenv("LIFEBOAT_CACHE")
	if dir == "" {
		dir = filepath.Join(os.Getenv("HOME"), ".cache", "lifeboat")
	}
	return filepath.Join(append([]string{dir}, elem...)...)
}

var (
	installing sync.Mutex
	installed  = map[string]bool{}
)

// Install makes sure of something that integration/install.sh knows.
func Install(t T, name string) {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	if !installed[name] {
		Build(t, exec.Command(filepath.Join(Root(t), "integration", "install.sh"), name))
		installed[name] = true
	}
}

// Build runs a step that may download or compile, and so may take far longer than [Patience].
func Build(t T, cmd *exec.Cmd) {
	t.Helper()
	p := Spawn(t, cmd)
	p.WaitFor(t, 30*time.Minute)
	p.Expect(t, 0)
}

// Tool installs a program if need be and returns its path.
func Tool(t T, name string) string {
	t.Helper()
	Install(t, name)
	if path := Cache("conda", "bin", name); exists(path) {
		return path
	}
	return name
}

// Cached returns a path in the cache. If nothing is there, create makes it under another name, so
// that other processes see it whole or not at all.
func Cached(t T, name string, create func(path string)) string {
	t.Helper()
	path := Cache(name)
	if exists(path) {
		return path
	}
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	draft := fmt.Sprintf("%s.%d.tmp", path, rand.Uint32())
	defer os.RemoveAll(draft)
	create(draft)
	if err := os.Rename(draft, path); !exists(path) {
		Check(t, err)
	}
	return path
}

// WriteFile writes a file in a new temporary folder and returns its path.
func WriteFile(t T, name, text string) string {
	t.Helper()
	path := filepath.Join(TempDir(t), name)
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var handedOut sync.Map

// FreeAddr returns a loopback address that nothing listens on. Its port is below the range that
// outgoing connections take from, so it stays free while a server starts or restarts.
func FreeAddr(t T) string {
	t.Helper()
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 10000+rand.IntN(22000))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil {
			Check(t, l.Close())
			return addr
		}
	}
	t.Fatalf("found no free loopback port")
	return ""
}

// Listening reports why a connection to addr fails, or nil.
func Listening(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}
