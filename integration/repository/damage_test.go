//go:build interop

package repository_test

import (
	"slices"
	"testing"

	h "lifeboat/integration/harness"
)

func TestDamageIsFoundSalvagedAndMended(t *testing.T) {
	eachStore(t, func(t *testing.T, store *h.Store) {
		j := newJob(t, store.URL, 1)
		for range 4 {
			j.Fill(t, j.topic, 2, 5)
			h.Run(t, j.backup()...)
		}
		want, objects := j.Read(t, j.topic), store.List(t, "data/")
		h.Mentions(t, h.Run(t, "verify", j.url, "--deep", "--against", j.Addr).Stdout, "sound", "the same in the cluster: 40 records")

		deleted, cut, flipped := objects[0].Key, objects[1].Key, objects[3].Key
		store.Delete(t, deleted)
		store.Put(t, cut, store.Get(t, cut)[:100])
		data := store.Get(t, flipped)
		data[len(data)/4] ^= 1
		store.Put(t, flipped, data)

		h.Mentions(t, h.RunExit(t, 1, "verify", j.url).Stdout, deleted, cut)
		h.Mentions(t, h.RunExit(t, 1, "verify", j.url, "--deep").Stdout, deleted, cut, flipped, "4 snapshots")
		as, r := j.restore(t, h.Target(t), 3, "--salvage")
		h.Mentions(t, r.Output(), "offsets 0 to 9", "offsets 10 to 19", "offsets 30 to 39")
		h.Target(t).Holds(t, as, h.Log{want[0][20:30]})

		h.Run(t, j.backup("--keep-last", "1")...)
		j.restores(t, want)
		h.Run(t, "verify", j.url, "--deep")
	})
}

func TestLostCatalogOfAnEncryptedRepositoryIsRebuilt(t *testing.T) {
	recipient, key := newKey(t)
	eachStore(t, func(t *testing.T, store *h.Store) {
		j := newJob(t, store.URL, 3, "retention.ms=-1")
		for range 2 {
			j.Fill(t, j.topic, 6, 5)
			h.Run(t, j.backup("--recipient", recipient)...)
		}
		h.Run(t, "verify", j.url, "--deep")
		for _, o := range store.List(t, "catalog/") {
			store.Delete(t, o.Key)
		}
		for _, args := range [][]string{j.backup(), {"verify", j.url}, {"prune", j.url, "--grace", "0"}} {
			h.Mentions(t, h.RunExit(t, 1, args...).Output(), "lifeboat rebuild")
		}
		h.Run(t, "rebuild", j.url, "--identity", key)
		_, r := j.restore(t, h.Bundled(t), 1)
		h.Mentions(t, r.Output(), "--identity")
		as, _ := j.restore(t, h.Target(t), 0, "--identity", key)
		if h.Target(t).Holds(t, as, j.Read(t, j.topic)); h.Target(t).Config(t, as)["retention.ms"] != "-1" {
			t.Error("the topic's settings were lost")
		}
		j.Fill(t, j.topic, 1, 1)
		h.Mentions(t, h.Run(t, j.backup()...).Stdout, "3 records")
		h.Run(t, "verify", j.url, "--deep", "--identity", key, "--against", j.Addr)
	})
}

func TestVerifyAgainstAnotherClusterNamesTheDifference(t *testing.T) {
	j := newJob(t, h.NewFolder(t).URL, 1)
	records := h.Numbered(0, 10)
	j.Produce(t, j.topic, 0, h.Zstd, records...)
	h.Run(t, j.backup()...)
	records = slices.Clone(records)
	records[6].Value = nil
	h.Target(t).Produce(t, h.Target(t).CreateTopic(t, j.topic, 1), 0, h.None, records...)
	h.Mentions(t, h.RunExit(t, 1, "verify", j.url, "--against", h.Target(t).Addr).Stdout, "offset 6 differ")
}

func TestEveryCommandEndsRightOnAFaultyStore(t *testing.T) {
	bucket, proxy := h.MinIO(t).NewBucket(t), h.MinIO(t).Proxy(t)
	proxy.Spoil(10)
	j := newJob(t, h.S3URL(proxy.Addr, bucket.Name)+"&timeout=700ms", 4)
	rounds := 2
	if h.Long() {
		rounds = 20
	}
	for round := range int64(rounds) {
		j.Fill(t, j.topic, 3, 5)
		j.DeleteRecords(t, j.topic, 0, round*15)
		h.Run(t, j.backup()...)
		h.Run(t, "prune", j.url, "--keep-last", "1", "--grace", "0")
	}
	want := j.Read(t, j.topic)
	if list := snapshots(t, j.url); len(list) != 1 || list[0].Records != want.Count() {
		t.Errorf("the snapshots are %v", list)
	}
	j.restores(t, want)
	h.Run(t, "verify", j.url, "--deep", "--against", j.Addr)
	h.Run(t, "drill", j.url)

	h.Check(t, h.Differ(want, mount(t, j.url).Read(t, j.topic), true))

	entries := bucket.List(t, "catalog/")
	bucket.Delete(t, entries[len(entries)-2].Key)
	h.Run(t, "rebuild", j.url)
	h.Run(t, "verify", bucket.URL, "--deep")
	j.url = bucket.URL
	if j.restores(t, want); proxy.Spoiled.Load() == 0 {
		t.Error("no request was spoiled")
	}
	t.Logf("%d of %d requests were spoiled", proxy.Spoiled.Load(), proxy.Requests.Load())
}

func mount(t *testing.T, url string) *h.Cluster {
	addr := h.FreeAddr(t)
	h.Start(t, "mount", url, "--listen", addr).Await(t, "the mount", func() error { return h.Listening(addr) })
	return h.Connect(t, addr)
}
