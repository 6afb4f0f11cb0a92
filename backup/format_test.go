package backup

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"lifeboat/backup/catalog"
	"lifeboat/backup/object"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

var newFixture = flag.Bool("new-fixture", false, "write testdata for a new format version; what is there is never replaced")

// nights are the backups in a fixture. The first's snapshot is pruned, and the catalog is rebuilt after the second.
var nights = []SinkConfig{
	{Compression: "gzip"}, {Compression: "gzip"}, {Compression: "zstd"}, {Compression: "none"}, {Compression: "zstd", Recompress: true},
}

// clusterOn returns the fixtures' source on a night. It must stay as it is for as long as they do.
func clusterOn(night int) *cluster {
	c := newCluster().create("orders", 1, false).create("users", 1, true).create("empty", 1, false)
	for name, t := range c.topics {
		t.id = connectors.TopicID{name[0]}
	}
	orders, users := c.topics["orders"].logs[0], c.topics["users"].logs[0]
	for i := range int64(10 * (night + 1)) {
		orders.add(1000+i*37%100, fmt.Sprint("order", i), fmt.Sprint("value ", i))
	}
	orders.deleteBefore([]int64{0, 10, 23, 23, 23, 23}[night]) // which overtakes the backup on the third night
	users.add(1, "a", "replaced")
	users.add(2, "b", "kept")
	users.add(3, "a", "new")
	users.compact()
	users.add(4, "b", "")
	c.commits[orders0], c.codec = orders.end-2, []batch.Codec{batch.None, batch.Gzip, batch.None, batch.Zstd, batch.LZ4, batch.Snappy}[night]
	c.acls = []connectors.ACL{{ResourceType: "TOPIC", ResourceName: "orders", PatternType: "LITERAL", Principal: "User:a", Host: "*", Operation: "READ", Permission: "ALLOW"}}
	return c
}

func writeFixture(t *testing.T, dir string) {
	check(t, os.MkdirAll(filepath.Dir(dir), 0o750))
	check(t, os.Mkdir(dir, 0o750))
	recipient, keyFile := newKey(t)
	key, err := os.ReadFile(keyFile)
	check(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "test-key.txt"), key[bytes.Index(key, []byte("AGE-")):len(key)-4], 0o600)))
	for name, recipients := range map[string][]string{"plain": nil, "encrypted": {recipient}} {
		url := filepath.Join(dir, name)
		for night, config := range nights {
			config.URL, config.Recipients = url, recipients
			newJob(t, url, "nightly", func(s *sink) { s.config = config }).backUp(clusterOn(night))
			if night == 1 {
				prune(t, url, PruneOptions{Keep: Keep{Last: 1}, Grace: time.Hour})
				log, err := open(t, url).loadHistory(t.Context())
				check(t, err)
				check(t, catalog.Restart(t.Context(), open(t, url).store, log.Seq, &log.History))
			}
		}
	}
}

func TestRepositoriesOfEveryFormatVersionStayUsable(t *testing.T) {
	if *newFixture {
		writeFixture(t, fmt.Sprint("testdata/v", catalog.Version))
	}
	for version := 1; version <= catalog.Version; version++ {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/v", version))))
		for _, name := range []string{"plain", "encrypted"} {
			t.Run(fmt.Sprint(name, version), func(t *testing.T) {
				checkFixture(t, Location{URL: filepath.Join(dir, name), IdentityFile: filepath.Join(dir, "test-key.txt")})
			})
		}
	}
}

func checkFixture(t *testing.T, at Location) {
	holds := func(id string, want *cluster) {
		got := new(target)
		check(t, got.try(t, SourceConfig{URL: at.URL, IdentityFile: at.IdentityFile, Selection: Selection{Snapshot: id, ACLs: true}}))
		inv := got.holds(t, want.contents()).inventory
		if inv.Groups[0].Commits[orders0].Offset != want.commits[orders0] || !slices.Equal(inv.ACLs, want.acls) || !inv.Topics[2].Compacted() || !got.codecs[want.codec] {
			t.Errorf("snapshot %s is %+v, with the codecs %v", id, inv, got.codecs)
		}
	}
	repo, err := Open(t.Context(), at)
	check(t, err)
	if v, err := repo.Verify(t.Context(), VerifyOptions{Deep: true}); err != nil || len(v.Faults) > 0 || v.Snapshots != len(nights)-1 {
		t.Fatalf("verify gives %+v, %v", v, err)
	}
	infos := snapshots(t, at.URL)
	for i, s := range infos {
		holds(s.ID, clusterOn(i+1))
	}
	mentions(t, infos[1].Gaps[0].Range, "{20 23}")
	if result := prune(t, at.URL, PruneOptions{}); result.Deleted != 1 {
		t.Errorf("the trash gave %+v", result)
	}

	next := clusterOn(len(nights))
	holds(newJob(t, at.URL, "nightly").backUp(next), next)
	check(t, os.RemoveAll(filepath.Join(at.URL, catalog.Folder)))
	rebuild(t, at)
	got := new(target)
	check(t, got.try(t, SourceConfig{URL: at.URL, IdentityFile: at.IdentityFile, Selection: Selection{Topics: connectors.Patterns{"orders"}}}))
	got.holds(t, contents{orders0: next.contents()[orders0]})
}

// These build stored pieces as docs/repository-format.md describes them, without the product's code.

func crc32c(parts ...[]byte) uint32 {
	return crc32.Checksum(slices.Concat(parts...), crc32.MakeTable(crc32.Castagnoli))
}

func catalogFile(t tester, text io.Reader, level int) []byte {
	var out bytes.Buffer
	w, err := gzip.NewWriterLevel(&out, level)
	check(t, err)
	_, err = io.Copy(w, text)
	check(t, errors.Join(err, w.Close()))
	rest := out.Bytes()[10:]
	return append(fmt.Appendf(nil, "\x1f\x8b\x08\x10\x00\x00\x00\x00\x00\xff%08x\x00", crc32c(rest)), rest...)
}

func catalogText(t tester, file []byte) string {
	r, err := gzip.NewReader(bytes.NewReader(file))
	check(t, err)
	text, err := io.ReadAll(r)
	check(t, err)
	return string(text)
}

// zstdIndex returns the notes and the footer of a zstd object.
func zstdIndex(text string, version byte) []byte {
	le := binary.LittleEndian
	var notes []byte
	frame := func(note []byte) []byte {
		return append(le.AppendUint32([]byte("\x5b\x2a\x4d\x18"), uint32(len(note))), note...)
	}
	for note := range slices.Chunk([]byte(text), 60_000) {
		notes = append(notes, frame(note)...)
	}
	return append(notes, frame(le.AppendUint32(le.AppendUint32([]byte{'L', 'B', 'X', version}, uint32(len(notes))), crc32c(notes, []byte{version})))...)
}

// forged returns a repository whose one snapshot has one object, of ten records that are said to take so many bytes.
func forged(t tester, member []byte, size int64, version byte, members string) *fakeBucket {
	const key = "data/orders/id/0/0.9.1-a.log.zst"
	stats := fmt.Sprintf(`"first":0,"last":9,"records":10,"bytes":%d`, size)
	index := zstdIndex(fmt.Sprintf(`{"members":[%s{%s,"size":%d,"crc":%d}]}`, members, stats, len(member), crc32c(member)), version)
	b := withEntry(t, fmt.Sprintf(`{"version":1,"seq":1,"advances":[{"chain":"c","topic":"orders","extents":[{"key":%q,%s,"size":%d,"index_size":%d,"index_crc":%d}]}],`+
		`"snapshot":{"id":"s","topics":{"orders":{"partitions":1}},"parts":{"orders/0":{"chain":"c","end":10}}}}`, key, stats, len(member)+len(index), len(index), crc32c(index)))
	b.objects[key] = slices.Concat(member, index)
	return b
}

func withEntry(t tester, text string) *fakeBucket {
	b := newBucket(t)
	b.objects[manifestKey] = manifest{Version: 1}.encode()
	b.objects[catalog.Key(catalog.Folder, 1)] = catalogFile(t, strings.NewReader(text), gzip.BestSpeed)
	return b
}

// readers returns what verify, a restore and a mount say to a repository.
func readers(t *testing.T, url string) map[string]func() error {
	with := func(do func(*Repository) error) func() error {
		return func() error {
			repo, err := Open(t.Context(), Location{URL: url})
			if err != nil {
				return err
			}
			return do(repo)
		}
	}
	return map[string]func() error{
		"restore": func() error { return new(target).try(t, SourceConfig{URL: url}) },
		"verify": with(func(repo *Repository) error {
			v, err := repo.Verify(t.Context(), VerifyOptions{Deep: true})
			if err == nil && len(v.Faults) > 0 {
				return errors.New(strings.Join(v.Faults, "\n"))
			}
			return err
		}),
		"mount": with(func(repo *Repository) error {
			view, err := repo.View(t.Context(), Selection{})
			if err != nil {
				return err
			}
			block, err := view.Locate(t.Context(), orders0, 0, 0)
			if block == nil || err != nil {
				return err
			}
			chunk, err := block.Read(t.Context())
			if err == nil {
				chunk.Release()
			}
			return err
		}),
	}
}

func TestANewerFormatIsRefusedAndNotTakenForDamage(t *testing.T) {
	// A later version may give any other field another type.
	const newer = `{"version":2,"seq":"x","advances":7,"reset":true}`
	replacing := func(key string, data []byte) *fakeBucket {
		b, _ := threeNights(t)
		b.objects[key] = data
		return b
	}
	file := catalogFile(t, strings.NewReader(newer), gzip.BestSpeed)
	for name, b := range map[string]*fakeBucket{
		"manifest":     replacing(manifestKey, []byte(newer)),
		"newest entry": replacing(catalog.Key(catalog.Folder, 10), file),
		"first entry":  replacing(catalog.Key(catalog.Folder, 1), file),
		"checkpoint":   replacing(catalog.Key(catalog.CheckpointFolder, 9), file),
		"index":        forged(t, []byte("member"), 100, '2', "?"),
	} {
		commands, before := readers(t, b.url), maps.Clone(b.objects)
		commands["salvage"] = func() error { return new(target).try(t, SourceConfig{URL: b.url, Selection: Selection{Salvage: true}}) }
		if name != "index" {
			commands["rebuild"] = func() error { _, err := Rebuild(t.Context(), Location{URL: b.url}); return err }
		}
		if name == "manifest" || name == "newest entry" {
			commands["backup"] = func() error { _, err := newJob(t, b.url, "p").try(newCluster()); return err }
		}
		for command, run := range commands {
			if err := run(); !errors.As(err, new(*object.NewerError)) || strings.Contains(err.Error(), "damaged") || len(b.objects) != len(before) {
				t.Errorf("%s of a newer %s: %v, and %d objects for %d", command, name, err, len(b.objects), len(before))
			}
		}
		if delete(b.objects, catalog.Key(catalog.Folder, 1)); name == "index" {
			_, err := Rebuild(t.Context(), Location{URL: b.url})
			mentions(t, err, ".log.zst has format version 2", "use a newer Lifeboat")
		}
	}
}
