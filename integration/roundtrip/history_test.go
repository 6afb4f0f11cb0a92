//go:build interop

package roundtrip_test

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

func TestNightlyBackupsCopyOnlyWhatIsNew(t *testing.T) {
	eachStore(t, func(t *testing.T, newStore func(h.T) *h.Store) {
		j := newJob(t, newStore(t), 2)
		j.source.Fill(t, j.topic, 6, 10)
		first := j.backUp(t)
		j.source.Fill(t, j.topic, 1, 7)
		for _, want := range []int{14, 0} {
			if n := moved(t, h.Run(t, j.backupArgs(j.source.Addr)...)); n != want {
				t.Fatalf("the backup moved %d records, want %d", n, want)
			}
		}
		j.restores(t, j.source.Read(t, j.topic))
		j.restores(t, first, j.snapshots(t)[0].flag())
	})
}

// frontOfMinIO returns the address of a server that handles some requests in MinIO's place.
func frontOfMinIO(t *testing.T, handled func(http.ResponseWriter, *http.Request) bool) string {
	minio := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: h.MinIO(t).Addr})
	minio.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handled(w, r) {
			minio.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestCatalogReadFailsOnTheSecondNight(t *testing.T) {
	j := newJob(t, h.MinIO(t).NewBucket(t), 2)
	j.source.Fill(t, j.topic, 6, 10)
	first := j.backUp(t)
	j.source.Fill(t, j.topic, 2, 10)
	history := map[string][]byte{}
	for _, object := range j.store.List(t, "") {
		history[object.Key] = j.store.Get(t, object.Key)
	}
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound, http.StatusNotImplemented} {
		var failed atomic.Bool
		faulty := j
		faulty.store = &h.Store{URL: h.S3URL(frontOfMinIO(t, func(w http.ResponseWriter, r *http.Request) bool {
			if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/catalog/") {
				return false
			}
			failed.Store(true)
			w.WriteHeader(status)
			return true
		}), j.store.Name)}
		r := h.RunExit(t, 1, faulty.backupArgs(j.source.Addr, "--give-up-after", "300ms")...)
		h.Mentions(t, r.Output(), "catalog")
		if !failed.Load() {
			t.Fatalf("the backup failed before it read the catalog:\n%s", r.Output())
		}
	}
	for key, data := range history {
		if !bytes.Equal(j.store.Get(t, key), data) {
			t.Errorf("%s changed", key)
		}
	}
	j.restores(t, first)
	if n := moved(t, h.Run(t, j.backupArgs(j.source.Addr)...)); n != 40 {
		t.Fatalf("the third night moved %d records, want 40", n)
	}
	j.restores(t, j.source.Read(t, j.topic))
}

func TestRetentionOvertookTheLastBackup(t *testing.T) {
	j := newJob(t, h.NewFolder(t), 2)
	j.source.Fill(t, j.topic, 4, 10)
	first := j.backUp(t)
	j.source.Fill(t, j.topic, 6, 10)
	j.source.DeleteRecords(t, j.topic, 1, 73)

	h.Mentions(t, h.RunExit(t, 3, j.backupArgs(j.source.Addr)...).Output(), j.topic+"/1", "40", "72")
	second := j.backUp(t) // exits 0: the gap is news only once
	snapshots := j.snapshots(t)
	gaps := snapshots[1].Gaps
	if len(gaps) != 1 || gaps[0].Topic != j.topic || gaps[0].Partition != 1 || gaps[0].From != 40 {
		t.Fatalf("the second snapshot shows the gaps %+v", gaps)
	}
	j.restores(t, second)
	j.restores(t, first, snapshots[0].flag())
}

func TestRecreatedTopicKeepsBothGenerations(t *testing.T) {
	j := newJob(t, h.NewFolder(t), 2)
	j.source.Fill(t, j.topic, 3, 10)
	old := j.backUp(t)
	j.source.DeleteTopics(t, j.topic)
	j.source.CreateTopic(t, j.topic, 3)
	for p := range int32(3) {
		j.source.Produce(t, j.topic, p, h.None, h.Numbered(5000, 50)...)
	}
	j.restores(t, j.backUp(t))
	j.restores(t, old, j.snapshots(t)[0].flag())
}

func TestKeyDeletedAndCleanedBetweenBackups(t *testing.T) {
	j := newJob(t, h.NewFolder(t), 1, "cleanup.policy=compact", "delete.retention.ms=1", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	records := h.Numbered(0, 5)
	j.source.Produce(t, j.topic, 0, h.None, records...)
	j.backUp(t)

	tombstone := records[2]
	tombstone.Value = nil
	j.source.Produce(t, j.topic, 0, h.None, tombstone)
	filler := 1
	h.Eventually(t, "the cleaner to remove the tombstone", func() error {
		if !slices.ContainsFunc(j.source.Read(t, j.topic)[0], func(r h.Record) bool { return bytes.Equal(r.Key, tombstone.Key) }) {
			return nil
		}
		j.source.Produce(t, j.topic, 0, h.None, h.Numbered(1000*filler, 1)...) // closes a segment, under a new key
		filler++
		return errors.New("the key is still there")
	})
	j.restores(t, j.backUp(t))
}

func TestDamagedObjectsAreNamed(t *testing.T) {
	eachStore(t, func(t *testing.T, newStore func(h.T) *h.Store) {
		j := newJob(t, newStore(t), 2)
		j.source.Fill(t, j.topic, 12, 50)
		want := j.backUp(t)
		key := j.store.List(t, "data/")[1].Key
		whole := j.store.Get(t, key)
		flipped := bytes.Clone(whole)
		flipped[len(flipped)/2] ^= 0x10
		for name, damage := range map[string]func(){
			"deleted":     func() { j.store.Delete(t, key) },
			"cut short":   func() { j.store.Put(t, key, whole[:len(whole)-40]) },
			"bit flipped": func() { j.store.Put(t, key, flipped) },
		} {
			t.Run(name, func(t *testing.T) {
				damage()
				h.Mentions(t, h.RunExit(t, 1, "verify", j.store.URL, "--deep").Output(), key)
				j.store.Put(t, key, whole)
				eachTarget(t, func(t *testing.T, target *h.Cluster) {
					as := h.Name("copy")
					damage()
					h.Mentions(t, h.RunExit(t, 1, j.restoreArgs(target.Addr, as)...).Output(), key)
					j.store.Put(t, key, whole)
					h.Run(t, j.restoreArgs(target.Addr, as)...)
					target.Holds(t, as, want)
				})
			})
		}
	})
}

// A backup is held up half way while another runs from start to end; then it goes on.
func TestTwoBackupsOnOneRepository(t *testing.T) {
	eachStore(t, func(t *testing.T, newStore func(h.T) *h.Store) {
		for _, names := range [][2]string{{"nightly", "nightly"}, {"nightly", "hourly"}} {
			j := newJob(t, newStore(t), 2)
			j.source.Fill(t, j.topic, 24, 20)
			want := j.source.Read(t, j.topic)
			proxy := j.source.Proxy(t)
			proxy.Trickle(2000)
			held, release := proxy.Hold(t, 4, kmsg.Fetch)
			slow := h.Start(t, j.backupArgs(proxy.Addr, "--name", names[0], "--interval", "10ms")...)
			reached(t, slow, held)
			h.Run(t, j.backupArgs(j.source.Addr, "--name", names[1])...)
			release()

			finished := 1
			if r := slow.Wait(t); r.Code == 0 {
				finished++
			} else if r.Code != 1 || names[0] != names[1] {
				t.Fatalf("the slow backup exits %d:\n%s", r.Code, r.Output())
			}
			snapshots := j.snapshots(t)
			if len(snapshots) != finished {
				t.Fatalf("%d backups finished, and there are %d snapshots", finished, len(snapshots))
			}
			for _, s := range snapshots {
				j.restores(t, want, s.flag())
			}
		}
	})
}

func TestPatternThatMatchesNothingFails(t *testing.T) {
	j := newJob(t, h.NewFolder(t), 1)
	j.source.Fill(t, j.topic, 1, 10)
	r := h.RunExit(t, 1, "backup", "--from", j.source.Addr, "--to", j.store.URL, "--topics", j.topic+",misspelt*")
	h.Mentions(t, r.Output(), "misspelt*")
	j.restores(t, j.source.Read(t, j.topic))
}
