//go:build interop

package repository_test

import (
	"encoding/base64"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"

	h "lifeboat/integration/harness"
	"lifeboat/internal/store/storetest"
)

// serves checks a store's contract, and a backup's whole life in it.
func serves(t *testing.T, url func(prefix string) string) {
	storetest.Run(t, url("contract"))
	storetest.Pages(t, url("contract"))
	j := job{h.Source(t), h.Source(t).CreateTopic(t, h.Name("dots")+"..", 2), url("some/prefix")}
	for range 2 {
		j.Fill(t, j.topic, 40, 200)
		h.Run(t, j.backup("--compression", "none")...)
	}
	h.Run(t, "prune", j.url, "--keep-last", "1", "--grace", "0")
	h.Run(t, "verify", j.url, "--deep")
	j.restores(t, j.Read(t, j.topic))
}

// emulate starts an emulator, whose arguments are made from its address, and returns that.
func emulate(t *testing.T, name string, command func(host, port string) *exec.Cmd) string {
	if !h.Long() {
		t.Skip("installing the emulator takes a minute or more; set LIFEBOAT_LONG=1")
	}
	h.Install(t, name)
	addr := h.FreeAddr(t)
	host, port, err := net.SplitHostPort(addr)
	h.Check(t, err)
	cmd := command(host, port)
	cmd.Dir = h.TempDir(t)
	h.Spawn(t, cmd).Await(t, name, func() error { return h.Listening(addr) })
	return addr
}

func TestGCS(t *testing.T) {
	addr := emulate(t, "fake-gcs-server", func(host, port string) *exec.Cmd {
		data := h.TempDir(t)
		h.Check(t, os.Mkdir(filepath.Join(data, "backups"), 0o700))
		addr := net.JoinHostPort(host, port)
		return exec.Command(h.Cache("go", "fake-gcs-server"), "-scheme", "http", "-host", host, "-port", port,
			"-public-host", addr, "-external-url", "http://"+addr, "-backend", "memory", "-data", data, "-log-level", "error")
	})
	t.Setenv("STORAGE_EMULATOR_HOST", addr)
	serves(t, func(prefix string) string { return "gs://backups/" + prefix })
}

func TestAzure(t *testing.T) {
	key := base64.StdEncoding.EncodeToString([]byte(h.Password))
	t.Setenv("AZURITE_ACCOUNTS", "lifeboat:"+key)
	addr := emulate(t, "azurite", func(host, port string) *exec.Cmd {
		return exec.Command(h.Cache("azurite", "node_modules", ".bin", "azurite-blob"), "--blobHost", host, "--blobPort", port,
			"--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	})
	credential, err := azblob.NewSharedKeyCredential("lifeboat", key)
	h.Check(t, err)
	client, err := azblob.NewClientWithSharedKeyCredential("http://"+addr+"/lifeboat", credential, nil)
	h.Check(t, err)
	_, err = client.CreateContainer(h.Context(t), "backups", nil)
	h.Check(t, err)
	for name, value := range map[string]string{"ACCOUNT": "lifeboat", "KEY": key, "DOMAIN": addr, "PROTOCOL": "http", "IS_LOCAL_EMULATOR": "true"} {
		t.Setenv("AZURE_STORAGE_"+name, value)
	}
	serves(t, func(prefix string) string { return "azblob://backups/" + prefix })
	h.Mentions(t, h.RunExit(t, 1, "snapshots", "azblob://absent").Stderr, "bucket does not exist")
}
