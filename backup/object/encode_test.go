package object

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"lifeboat/connectors"
	"lifeboat/internal/batch"
)

func TestOnlyWhatCannotShrinkIsLeftUncompressed(t *testing.T) {
	noise := make([]byte, MemberSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	text := bytes.Repeat([]byte("a line of text\n"), MemberSize/15)
	for name, c := range map[string]struct {
		value  []byte
		stored bool
	}{
		"noise":            {noise, true},
		"repeated noise":   {bytes.Repeat(noise[:8<<10], 128), false},
		"noise, then text": {append(noise[:MemberSize/2:MemberSize/2], text[:MemberSize/2]...), false},
		"text":             {text, false},
	} {
		var b batch.Builder
		b.Add(&batch.Record{Value: c.value})
		members, err := (&Encoder{Format: Gzip, Memory: connectors.NewMemory(connectors.DefaultMemory)}).Encode(b.Finish(nil, batch.None))
		if err != nil {
			t.Fatal(err)
		}
		if stored := members[0].buffer == nil; stored != c.stored {
			t.Errorf("%s: left uncompressed is %v", name, stored)
		}
	}
}
