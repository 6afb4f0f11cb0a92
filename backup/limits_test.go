package backup

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// zstdZeros returns a frame that inflates to so many mebibytes, from four bytes for each 128 KiB.
func zstdZeros(mebibytes int) []byte {
	frame := append([]byte("\x28\xb5\x2f\xfd\x00\x38"), bytes.Repeat([]byte("\x02\x00\x10\x00"), 8*mebibytes)...)
	frame[len(frame)-4] |= 1
	return frame
}

func TestBombsAndHugeLengthsCostLittleMemory(t *testing.T) {
	var wide strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&wide, `"t%d":{"partitions":100000},`, i)
	}
	longManifest := withEntry(t, `{"version":1,"seq":1}`)
	longManifest.objects[manifestKey] = []byte(`{"version":1,"recipients":[` + strings.Repeat("0,", 1<<20) + `0]}`)
	for name, test := range map[string]struct {
		*fakeBucket
		want string
	}{
		"an entry of 64 MiB":             {withEntry(t, `{"version":1,"seq":1,"nonce":"`+strings.Repeat("a", 64<<20)+`"}`), "inflates to more"},
		"an entry of a million advances": {withEntry(t, `{"version":1,"seq":1,"advances":[`+strings.Repeat("0,", 1<<20)+`0]}`), "inflates to more"},
		"a history that goes on":         {withEntry(t, `{"version":1,"seq":1,"reset":true}`+strings.Repeat("\n"+`{"snapshot":{}}`, 4<<20)), "inflates to more"},
		"a topic of 2^30 partitions":     {withEntry(t, `{"version":1,"seq":1,"snapshot":{"topics":{"t":{"partitions":1073741824}}}}`), "impossible values"},
		"10^8 partitions in all":         {withEntry(t, `{"version":1,"seq":1,"snapshot":{"topics":{`+wide.String()+`"t":{}}}}`), "partitions of which it holds nothing"},
		"a manifest of a million keys":   {longManifest, manifestKey},
		"a negative length":              {forged(t, zstdZeros(1), -5, '1', ""), "impossible values"},
		"a member said to be 1 TiB":      {forged(t, zstdZeros(1), 1<<40, '1', ""), "the limit is"},
		"a member that is 1 GiB":         {forged(t, zstdZeros(1024), 1<<30, '1', ""), "the limit is"},
		"1 GiB said to be 1 MiB":         {forged(t, zstdZeros(1024), 1<<20, '1', ""), "is damaged"},
		"an index of 200,000 members":    {forged(t, zstdZeros(1), 1<<20, '1', strings.Repeat("0,", 200_000)), "index is unreadable"},
	} {
		for command, run := range readers(t, test.url) {
			if command == "verify" && name == "10^8 partitions in all" {
				continue // it does not lay out partitions
			}
			var err error
			if spent := allocated(func() { err = run() }); spent > 16<<20 || !strings.Contains(fmt.Sprint(err), test.want) {
				t.Errorf("%s: %s allocated %d MiB and said: %.300v", name, command, spent>>20, err)
			}
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(manifest{Version: 1, ID: "id", Recipients: []string{"age1"}}.encode())
	f.Add([]byte(`{"version":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		b := newBucket(t)
		b.objects[manifestKey] = text
		if repo, err := Open(t.Context(), Location{URL: b.url}); err == nil {
			if _, _ = repo.recipients(nil); repo.manifest.Version != catalog.Version || !sameJSON(text, repo.manifest.encode()) {
				t.Fatalf("%q was taken for %+v", text, repo.manifest)
			}
		}
	})
}

// FuzzCatalog adds any entry to a real repository, under a true checksum, and runs every command on that.
func FuzzCatalog(f *testing.F) {
	sound := newBucket(f)
	for night := range 2 {
		newJob(f, sound.url, "p").backUp(clusterOn(night))
	}
	log, err := catalog.LoadHistory(f.Context(), sound)
	check(f, err)
	objects, key := maps.Clone(sound.objects), catalog.Key(catalog.Folder, log.Seq+1)
	check(f, catalog.Restart(f.Context(), sound, log.Seq, &log.History))
	// Random bytes seldom leave JSON whole, so the long form also gives each value in turn some awkward ones.
	add := func(text string) {
		if f.Add(text); os.Getenv("LIFEBOAT_LONG") == "" {
			return
		}
		for _, at := range regexp.MustCompile(`:(\d+|"[^"]*"|\{[^{}]*\})`).FindAllStringIndex(text, -1) {
			for _, value := range []string{"null", "-1", "7", "9223372036854775807"} {
				f.Add(text[:at[0]+1] + value + text[at[1]:])
			}
		}
	}
	add(catalogText(f, sound.objects[key]))
	for _, seq := range []int64{log.Seq - 1, log.Seq} {
		add(strings.Replace(catalogText(f, objects[catalog.Key(catalog.Folder, seq)]), fmt.Sprint(`"seq":`, seq), fmt.Sprint(`"seq":`, log.Seq+1), 1))
	}
	opening := fmt.Sprintf(`{"version":1,"seq":%d,`, log.Seq+1)
	add(opening + `"run":{"name":"p"},"share":{"pipeline":"p","shards":2,"parts":{"orders/0":{"chain":"1.2","end":9}}}}`)
	add(opening + `"snapshot":{"id":"s","pipeline":"p","topics":{"users":null},"parts":{"orders/0":null},"commits":{"orders/0/g":{}}}}`)
	add(opening + `"damage":[{"chain":"1.2","below":3}],"prune":{"snapshots":["s"],"cuts":[{"chain":"1.2","objects":["k"]}],"fence":["p"]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		b := newBucket(t)
		b.objects = maps.Clone(objects)
		b.objects[key] = catalogFile(t, strings.NewReader(text), gzip.NoCompression)
		if _, err := open(t, b.url).Snapshots(t.Context()); err != nil {
			return
		}
		for _, run := range readers(t, b.url) {
			_ = run()
		}
		past := Selection{Topics: connectors.Patterns{"users", "o*"}, Since: time.UnixMilli(2), Until: time.Now(), ACLs: true, Salvage: true}
		_ = new(target).try(t, SourceConfig{URL: b.url, Selection: past})
		_, _ = newJob(t, b.url, "p").try(clusterOn(2))
		_, _ = open(t, b.url).Prune(t.Context(), PruneOptions{Pipeline: "p", Keep: Keep{Last: 1}})
		_, _ = Rebuild(t.Context(), Location{URL: b.url})
	})
}
