package quorum

import (
	"bytes"
	"encoding/gob"
	"io"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"lifeboat/broker/cluster"
)

func TestUnreadableMetadataStopsTheMachineAndSaysWhy(t *testing.T) {
	var newer bytes.Buffer
	sound, err := encode(proposal{Unconditional, []cluster.Command{{Identity: &cluster.Identity{ID: "later"}}}})
	if err != nil || gob.NewEncoder(&newer).Encode(stored{Format: entryFormat + 1}) != nil {
		t.Fatal("the entries cannot be encoded")
	}
	for want, data := range map[string][]byte{
		"use a newer Lifeboat": newer.Bytes(),
		"is damaged":           bytes.Replace(sound, []byte("later"), []byte("lamer"), 1),
	} {
		m := newMachine(cluster.Node{Run: "this"}, nil)
		m.Apply(&raft.Log{Index: 1, Data: data})
		m.Apply(&raft.Log{Index: 2, Data: sound})
		if m.current().Identity.ID != "" {
			t.Error("an entry was applied after an unreadable one")
		}
		for _, err := range []error{m.failure(), m.Restore(io.NopCloser(bytes.NewReader(data)))} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want %q, got %v", want, err)
			}
		}
	}
}
