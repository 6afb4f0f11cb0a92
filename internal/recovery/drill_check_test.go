package recovery

import (
	"errors"
	"slices"
	"testing"

	"lifeboat/backup"
	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

func oneRecord(offset int64, value string) batch.Batch {
	var w batch.Builder
	w.Add(&batch.Record{Offset: offset, Value: []byte(value)})
	return w.Finish(nil, batch.None)
}

func TestATallyAcceptsOnlyTheBackupsRecords(t *testing.T) {
	a, b, c := oneRecord(0, "a"), oneRecord(1, "b"), oneRecord(7, "c")
	want := []backup.Digest{{From: 0, Next: 2}, {From: 7, Next: 8}}
	if err := errors.Join(want[0].Add(a), want[0].Add(b), want[1].Add(c)); err != nil {
		t.Fatal(err)
	}
	for name, copied := range map[string][]batch.Batch{
		"same":           {a, b, c},
		"altered":        {a, oneRecord(1, "x"), c},
		"lost":           {a, c},
		"lost at an end": {a, b},
		"repeated":       {a, b, b, c},
		"in a gap":       {a, b, oneRecord(4, "x"), c},
		"past the end":   {a, b, c, oneRecord(8, "x")},
		"nothing":        {},
	} {
		tally := tally{want: slices.Clone(want)}
		var err error
		for _, one := range copied {
			err = errors.Join(err, tally.add(one))
		}
		if err = errors.Join(err, tally.finish()); (err == nil) != (name == "same") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAGroupAtAnotherOffsetFailsTheDrill(t *testing.T) {
	at := func(offset int64) []connectors.Group {
		return []connectors.Group{{Name: "g", Commits: map[connectors.Partition]connectors.Commit{{Topic: "t"}: {Offset: offset}}}}
	}
	if sameGroups(at(5), at(5)) != nil || sameGroups(at(5), at(4)) == nil || sameGroups(at(5), nil) == nil {
		t.Fatal("groups are compared wrongly")
	}
}
