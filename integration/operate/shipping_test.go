//go:build interop && linux

package operate

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"gopkg.in/yaml.v3"

	"lifeboat/integration/harness"
)

// step runs a build step in a folder. Without TRIMPATH it can use what the everyday build has compiled.
func step(t *testing.T, dir string, env []string, program string, args ...string) {
	t.Helper()
	if !harness.Long() {
		t.Skip("this builds the binary again; set LIFEBOAT_LONG=1")
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "VERSION=1.2.3", "TRIMPATH=false", "CGO_ENABLED=0"), env...)
	harness.Build(t, cmd)
}

// backsUpAndRestores tries an installed binary.
func backsUpAndRestores(t *testing.T, lifeboat func(args ...string) string) {
	t.Helper()
	c := harness.Source(t)
	topic := filled(t, c)
	lifeboat("backup", "--from", c.Addr, "--topics", topic, "--to", "repo")
	lifeboat("restore", "--from", "repo", "--to", harness.Target(t).Addr)
	copied(t, c, harness.Target(t), topic, topic)
}

// installed runs a binary in an empty folder, with an empty environment.
func installed(t *testing.T, path string) func(...string) string {
	dir := harness.TempDir(t)
	return func(args ...string) string {
		t.Helper()
		cmd := exec.Command(path, args...)
		cmd.Dir, cmd.Env = dir, []string{}
		return harness.Spawn(t, cmd).Expect(t, 0).Stdout
	}
}

func TestTheArchiveAndTheDeb(t *testing.T) {
	dist, root := harness.TempDir(t), harness.TempDir(t)
	step(t, harness.Root(t), nil, "packaging/dist.sh", dist, "linux/"+runtime.GOARCH)
	step(t, dist, nil, "sha256sum", "--check", "SHA256SUMS")
	name := "lifeboat_1.2.3_linux_" + runtime.GOARCH
	step(t, dist, nil, "tar", "-xzf", name+".tar.gz")
	unpacked := installed(t, filepath.Join(dist, name, "lifeboat"))
	harness.Mentions(t, unpacked("version"), "lifeboat 1.2.3")
	backsUpAndRestores(t, unpacked)

	harness.Check(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg/updates"), 0o755))
	step(t, dist, nil, "dpkg", "--root", root, "--log", filepath.Join(root, "log"), "--force-not-root,bad-path", "--install", "lifeboat_1.2.3_"+runtime.GOARCH+".deb")
	packaged := installed(t, filepath.Join(root, "usr/bin/lifeboat"))
	packaged("check", filepath.Join(root, "etc/lifeboat/lifeboat.yaml"))
	harness.Mentions(t, packaged("__complete", "rest"), "restore")
	step(t, root, nil, "bash", "-n", "usr/share/bash-completion/completions/lifeboat")
	backsUpAndRestores(t, packaged)
}

func TestGoInstallInAClone(t *testing.T) {
	clone, bin := harness.TempDir(t), harness.TempDir(t)
	step(t, clone, nil, "git", "clone", "--quiet", "--depth=1", "file://"+harness.Root(t), ".")
	step(t, clone, []string{"GOBIN=" + bin}, "go", "install", "./cmd/lifeboat")
	harness.Check(t, os.RemoveAll(clone))
	backsUpAndRestores(t, installed(t, filepath.Join(bin, "lifeboat")))
}

// The image's build step, and its binary as its user in its otherwise empty root. This needs no container engine.
func TestTheImage(t *testing.T) {
	const user = 65532
	root := harness.TempDir(t)
	harness.Check(t, os.Chmod(root, 0o755))
	step(t, harness.Root(t), nil, "packaging/image.sh", root)
	confined := &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: user, Gid: user}}
	if os.Getuid() != 0 {
		confined = &syscall.SysProcAttr{
			Chroot: root, Cloneflags: syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: user, HostID: os.Getgid(), Size: 1}},
		}
	}
	lifeboat := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(harness.Context(t), "/usr/bin/lifeboat", args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = "/data", []string{}, confined
		said, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, said)
		}
		return string(said)
	}
	backsUpAndRestores(t, lifeboat)

	// The image's roots are the ones in use if adding the test's authority to them makes it trusted.
	secure, roots := guarded(t).Secure, filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")
	harness.Check(t, os.WriteFile(roots, []byte(read(t, roots)+read(t, secure.CA)), 0o644))
	harness.Check(t, os.WriteFile(filepath.Join(root, "data/c.yaml"), fmt.Appendf(nil, `
clusters: {prod: {brokers: [%q], tls: {}}}
pipelines: {nightly: {schedule: "@daily", timezone: Asia/Kathmandu, source: {type: kafka, cluster: prod}, sink: {type: backup, url: repo}}}
`, secure.TLS), 0o644))
	harness.Mentions(t, lifeboat("check", "--connect", "c.yaml"), "cluster prod: no problem found")
}

func TestTheDeploymentExamplesHoldValidConfigs(t *testing.T) {
	env := []string{"LIFEBOAT_TOKEN=" + token, "WEBHOOK_URL=https://hooks.example.com/x"}
	for _, name := range []string{"compose.yaml", "kubernetes/deployment.yaml", "kubernetes/cronjob.yaml"} {
		var first struct {
			Data    map[string]string
			Configs map[string]struct{ Content string }
		}
		harness.Check(t, yaml.Unmarshal([]byte(read(t, filepath.Join(harness.Root(t), "configs/deploy", name))), &first))
		config := first.Data["lifeboat.yaml"] + strings.ReplaceAll(first.Configs["lifeboat"].Content, "$$", "$")
		runWith(t, env, 0, "check", harness.WriteFile(t, "lifeboat.yaml", config))
	}
}
