package backup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"lifeboat/backup/catalog"
	"lifeboat/connectors"
)

// threeNights makes three snapshots, each of which adds ten records to one partition.
func threeNights(t *testing.T, options ...func(*sink)) (*fakeBucket, *cluster) {
	b, c := newBucket(t), newCluster().create("orders", 1, false)
	for night := range int64(3) {
		c.commits[orders0] = night
		newJob(t, b.url, "p", options...).backUp(c.fill("orders", 10, 1))
	}
	return b, c
}

func TestVerifyFindsAFlippedBitAnywhere(t *testing.T) {
	recipient, _ := newKey(t)
	for _, option := range []func(*sink){
		func(*sink) {},
		func(s *sink) { s.config.Compression = "zstd" },
		func(s *sink) { s.config.Recipients = []string{recipient} },
	} {
		b := newBucket(t)
		newJob(t, b.url, "p", option).backUp(newCluster().create("orders", 1, false).fill("orders", 2, 1))
		sound := maps.Clone(b.objects)
		for key, data := range sound {
			for at := 0; at < len(data); at += 1 + at/64 {
				b.objects = maps.Clone(sound)
				b.objects[key] = slices.Clone(data)
				b.objects[key][at] ^= 1 << (at % 8)
				if repo, err := Open(t.Context(), Location{URL: b.url}); err == nil {
					if v, err := repo.Verify(t.Context(), VerifyOptions{Deep: true}); err != nil || !strings.Contains(strings.Join(v.Faults, ""), key) {
						t.Fatalf("a bit in byte %d of %s gave %+v, %v", at, key, v, err)
					}
				}
			}
		}
	}
}

func TestDamageIsNamedSalvagedAndMended(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"deleted":   func([]byte) []byte { return nil },
		"cut short": func(data []byte) []byte { return data[:len(data)-1] },
		"flipped":   func(data []byte) []byte { data[30] ^= 4; return data },
	} {
		t.Run(name, func(t *testing.T) {
			b, c := threeNights(t)
			key, all := b.keys(dataFolder)[1], c.contents()[orders0]
			if b.objects[key] = damage(b.objects[key]); b.objects[key] == nil {
				delete(b.objects, key)
			}
			got := new(target)
			if mentions(t, got.try(t, SourceConfig{URL: b.url}), key, "--salvage"); name != "flipped" && got.inventory != nil {
				t.Error("the source announced a snapshot that a listing shows to be damaged")
			}
			got = restore(t, b.url, Selection{Salvage: true}).holds(t, contents{orders0: slices.Concat(all[:10], all[20:])})
			mentions(t, got.findings, "missing orders/0: offsets 10 to 19 are lost", key)

			v := verify(t, b.url)
			if mentions(t, v.Faults, key); len(v.Affected) != 2 {
				t.Errorf("the affected snapshots are %v", v.Affected)
			}
			newJob(t, b.url, "p").backUp(c)
			restore(t, b.url, Selection{}).holds(t, c.contents())
			if prune(t, b.url, PruneOptions{Keep: Keep{Last: 1}}); len(verify(t, b.url).Faults) > 0 {
				t.Errorf("after mending and pruning: %v", verify(t, b.url).Faults)
			}
		})
	}
}

func TestAFailedReadOfTheCatalogLeavesHistoryIntact(t *testing.T) {
	b, c := threeNights(t)
	before := len(b.objects)
	for _, failing := range []string{"get", "list"} {
		b.fault = func(verb, key string) (act, reply bool) {
			return true, verb != failing || !strings.HasPrefix(key, catalog.Folder)
		}
		if _, err := newJob(t, b.url, "p").try(c); !connectors.IsRetriable(err) || len(b.objects) != before {
			t.Errorf("got %v, and %d objects for %d", err, len(b.objects), before)
		}
	}
}

func rebuild(t *testing.T, at Location) *RebuildResult {
	t.Helper()
	result, err := Rebuild(t.Context(), at)
	check(t, err)
	return result
}

func TestRebuildMendsAnyLossOfTheCatalog(t *testing.T) {
	const entries = 9
	lose := func(first, last int64) func(*fakeBucket) {
		return func(b *fakeBucket) {
			for seq := first; seq <= last; seq++ {
				delete(b.objects, catalog.Key(catalog.Folder, seq))
			}
		}
	}
	for name, test := range map[string]struct {
		damage func(*fakeBucket)
		commit int64 // of the group, or -1
	}{
		"all entries":  {lose(1, entries), -1},
		"everything":   {func(b *fakeBucket) { lose(1, entries)(b); delete(b.objects, manifestKey) }, -1},
		"the first":    {lose(1, 1), 2},
		"a middle one": {lose(5, 5), 2},
		"the last run": {lose(7, entries), 1},
		"a bad last":   {func(b *fakeBucket) { b.objects[catalog.Key(catalog.Folder, entries)][25]++ }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			b, c := threeNights(t)
			if rebuild(t, Location{URL: b.url}).Rebuilt {
				t.Error("a sound catalog was rebuilt")
			}
			test.damage(b)
			if repo, err := Open(t.Context(), Location{URL: b.url}); err != nil {
				mentions(t, err, "lifeboat rebuild")
			} else if _, err := repo.Prune(t.Context(), PruneOptions{}); len(b.keys(dataFolder)) != 3 {
				t.Fatalf("prune deleted data under a damaged catalog (%v)", err)
			} else {
				mentions(t, verify(t, b.url).Faults, "lifeboat rebuild")
			}
			result := rebuild(t, Location{URL: b.url})
			got := restore(t, b.url, Selection{}).holds(t, c.contents())
			if groups := got.inventory.Groups; (len(groups) > 0) != (test.commit >= 0) || len(groups) > 0 && groups[0].Commits[orders0].Offset != test.commit {
				t.Errorf("the groups are %v, want %d, after %+v", groups, test.commit, result)
			}
			newJob(t, b.url, "p").backUp(c.fill("orders", 1, 1))
			restore(t, b.url, Selection{}).holds(t, c.contents())
			if faults := verify(t, b.url).Faults; len(faults) > 0 || len(b.keys(dataFolder)) != 4 {
				t.Errorf("the next backup left %v and %v", faults, b.keys(dataFolder))
			}
		})
	}
}

func TestRebuildKeepsGenerationsAndEncryptionAndNamesHoles(t *testing.T) {
	recipient, keyFile := newKey(t)
	b, c := threeNights(t, func(s *sink) { s.config.Recipients = []string{recipient} })
	old, middle := c.contents()[orders0], b.keys(dataFolder)[1]
	newJob(t, b.url, "p").backUp(c.create("orders", 1, false).fill("orders", 2, 1))
	maps.DeleteFunc(b.objects, func(key string, _ []byte) bool { return key == middle || !strings.HasPrefix(key, dataFolder) })

	_, err := Rebuild(t.Context(), Location{URL: b.url})
	mentions(t, err, "--identity")
	result := rebuild(t, Location{URL: b.url, IdentityFile: keyFile})
	mentions(t, result.Missing, "orders/0: no object holds offsets 10 to 19")
	mentions(t, string(b.objects[manifestKey]), recipient)

	got, config := new(target), SourceConfig{URL: b.url, IdentityFile: keyFile}
	check(t, got.try(t, config))
	got.holds(t, c.contents())
	config.Snapshot = result.Made[0]
	mentions(t, got.try(t, config), "10 to 19 are lost", "--salvage")
	config.Salvage = true
	check(t, got.try(t, config))
	got.holds(t, contents{orders0: slices.Concat(old[:10], old[20:])})
}

func TestLeftoversOfALostCatalogAreNotMistakenForTheNewOne(t *testing.T) {
	b, c := newBucket(t), newCluster().create("orders", 1, false).fill("orders", 3, 1)
	pastACheckpoint := func(c *cluster) {
		j := newJob(t, b.url, "p", continuous).open()
		for range 260 {
			j.tick(c)
		}
	}
	pastACheckpoint(c)
	left := maps.Clone(b.objects)
	maps.DeleteFunc(b.objects, func(key string, _ []byte) bool { return !strings.HasPrefix(key, catalog.CheckpointFolder) })
	if len(b.objects) != 1 {
		t.Fatalf("there are %d checkpoints", len(b.objects))
	}
	other := newCluster().create("users", 1, false).fill("users", 5, 1)
	pastACheckpoint(other)
	restore(t, b.url, Selection{}).holds(t, other.contents())

	// Both topics' chains have the same id.
	maps.Copy(b.objects, left)
	maps.DeleteFunc(b.objects, func(key string, _ []byte) bool { return !strings.HasPrefix(key, dataFolder) })
	rebuild(t, Location{URL: b.url})
	maps.Copy(c.topics, other.topics)
	restore(t, b.url, Selection{}).holds(t, c.contents())
}

// Read makes the cluster a source.
func (c *cluster) Read(ctx context.Context, out connectors.Output) error {
	starts, err := out.Announce(ctx, c.inventory())
	for p, from := range starts {
		for _, chunk := range c.chunks(p, from) {
			err = errors.Join(err, out.Write(ctx, chunk))
		}
	}
	return err
}

func (c *cluster) Close() error { return nil }

func TestCompareFindsEachKindOfDifference(t *testing.T) {
	for want, change := range map[string]func(*partitionLog){
		"":                                      func(l *partitionLog) { l.deleteBefore(3); l.add(1, "later", "x") },
		"records at offset 17 differ":           func(l *partitionLog) { l.records[17].value = "other" },
		"records at offset 4 differ":            func(l *partitionLog) { l.records[4].time++ },
		"cluster lacks the record at offset 29": func(l *partitionLog) { l.records = l.records[:29] },
		"cluster ends at offset 20":             func(l *partitionLog) { l.records, l.end = l.records[:20], 20 },
	} {
		b, c := threeNights(t)
		view, err := open(t, b.url).View(t.Context(), Selection{})
		check(t, err)
		change(c.topics["orders"].logs[0])
		result, err := view.Compare(t.Context(), c)
		check(t, err)
		if mentions(t, result.Faults, want); want == "" && (len(result.Faults) > 0 || result.Records != 27) {
			t.Errorf("the same records gave %+v", result)
		}
	}
}
