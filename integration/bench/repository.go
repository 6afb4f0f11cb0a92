//go:build bench

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"time"

	"lifeboat/integration/harness"
)

func init() {
	register(
		row{name: "repository/verify-deep", peer: "a baseline", target: 1, prepare: verifyRow},
		row{name: "repository/window-plain", peer: "a baseline", unit: "MB", target: 33, prepare: windowRow(plain)},
		row{name: "repository/window-lz4", peer: "a baseline", unit: "MB", target: 33, prepare: windowRow(lz4)},
		row{name: "repository/window-zstd", peer: "a baseline", unit: "MB", target: 33, prepare: windowRow(zstd)},
		row{name: "repository/window-zstd-exact-times", peer: "a baseline", unit: "MB", target: 33, prepare: windowRow(zstd, "--exact-times")},
		row{name: "repository/after-1000-snapshots", peer: "a baseline", target: 0.5, prepare: growthRow},
		row{name: "repository/follow-wide", peer: "a baseline", unit: "requests", prepare: followRow},
	)
}

func backupArgs(t harness.T, w *workload, url string, flags ...string) []string {
	return append([]string{"backup", "--from", w.source(t).Addr, "--to", url, "--topics", w.pattern()}, flags...)
}

// verifyRow compares reading every byte with restoring it.
func verifyRow(t harness.T) (ours, peer contender) {
	store := harness.MinIO(t).NewBucket(t)
	harness.Run(t, backupArgs(t, plain, store.URL)...)
	ours = func(t harness.T, _ bool) sample {
		return timed(t, lifeboat(t, "verify", store.URL, "--deep"), harness.MinIO(t))
	}
	peer = restoreJob{w: plain}.contender(targetKafka(t), func(t harness.T) *exec.Cmd {
		return harness.Command(t, "restore", "--from", store.URL, "--to", targetKafka(t).Addr)
	})
	peer(t, false) // warms its target
	return ours, peer
}

// windowRow compares the bytes read for the middle hundredth of the records with those stored.
func windowRow(w *workload, flags ...string) func(harness.T) (ours, peer contender) {
	return func(t harness.T) (ours, peer contender) {
		store, proxy, target := harness.MinIO(t).NewBucket(t), harness.MinIO(t).Proxy(t), harness.StartBundled(t)
		harness.Run(t, backupArgs(t, w, store.URL, flags...)...)
		first, err := w.source(t).Admin.ListOffsetsAfterMilli(harness.Context(t), 0, w.name)
		harness.Check(t, err)
		each := int64(w.records / w.partitions)
		since := first[w.name][0].Timestamp + each/2
		stamp := func(ms int64) string { return time.UnixMilli(ms).Format(time.RFC3339Nano) }
		ours = func(t harness.T, _ bool) sample {
			proxy.BytesRead.Store(0)
			r := harness.Spawn(t, lifeboat(t, "restore", "--from", harness.S3URL(proxy.Addr, store.Name), "--to", target.Addr, "--json",
				"--since", stamp(since), "--until", stamp(since+each/100-1))).Expect(t, 0)
			var summary struct{ Records int64 }
			if harness.Check(t, json.Unmarshal([]byte(r.Stdout), &summary)); summary.Records != each/100*int64(w.partitions) {
				t.Fatalf("the window gave %d records", summary.Records)
			}
			w.remove(t, target)
			return sample{Figure: float64(proxy.BytesRead.Load()) / 1e6}
		}
		return ours, func(t harness.T, _ bool) sample { return sample{Figure: float64(store.Size(t, "")) / 1e6} }
	}
}

// growthRow compares a backup with nothing new after 1,000 snapshots with one after 10.
func growthRow(t harness.T) (ours, peer contender) {
	after := func(snapshots int) contender {
		store, proxy := harness.MinIO(t).NewBucket(t), harness.MinIO(t).Proxy(t)
		harness.Run(t, backupArgs(t, zstd, store.URL)...)
		follower := harness.Start(t, backupArgs(t, zstd, store.URL, "--follow", "--interval", "10ms")...)
		for len(store.List(t, "catalog/")) < snapshots+4 && !follower.Exited() { // four entries hold no snapshot
			time.Sleep(time.Duration(snapshots) * time.Millisecond)
		}
		follower.Stop(t)
		return func(t harness.T, _ bool) sample {
			proxy.Requests.Store(0)
			s := timed(t, lifeboat(t, backupArgs(t, zstd, harness.S3URL(proxy.Addr, store.Name))...))
			s.Note = fmt.Sprint(proxy.Requests.Load(), " requests")
			return s
		}
	}
	return after(1000), after(10)
}

// followRow compares the requests for each snapshot of ten active partitions, beside the 2,000 idle ones of wide and alone.
func followRow(t harness.T) (ours, peer contender) {
	source := wide.source(t)
	active := source.CreateTopic(t, harness.Name("active"), 10)
	t.Cleanup(func() { source.DeleteTopics(t, active) })
	follow := func(topics string) contender {
		store, proxy := harness.MinIO(t).NewBucket(t), harness.MinIO(t).Proxy(t)
		backup := func(url string, flags ...string) []string {
			return append([]string{"backup", "--from", source.Addr, "--to", url, "--topics", topics}, flags...)
		}
		harness.Run(t, backup(store.URL)...)
		return func(t harness.T, _ bool) sample {
			const intervals = 8
			follower := harness.Start(t, backup(harness.S3URL(proxy.Addr, store.Name), "--follow", "--interval", "500ms")...)
			produceUntil := func(entries int) {
				for len(store.List(t, "catalog/")) < entries && !follower.Exited() {
					source.Fill(t, active, 1, 1)
					time.Sleep(20 * time.Millisecond)
				}
			}
			start := len(store.List(t, "catalog/")) + 3
			produceUntil(start)
			proxy.Requests.Store(0)
			produceUntil(start + intervals)
			requests := proxy.Requests.Load()
			follower.Stop(t)
			return sample{Figure: float64(requests) / intervals}
		}
	}
	return follow(wide.pattern() + "," + active), follow(active)
}
