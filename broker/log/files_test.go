package log

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"lifeboat/broker/disk"
	"lifeboat/internal/batch"
)

// A partition can leave a node and come back before the checkpoint that deletes its old files.
func TestALogThatIsMadeAgainKeepsItsFiles(t *testing.T) {
	s := newSubject(t, Policy{SegmentBytes: 1 << 20, SegmentAge: time.Hour})
	s.add(build(batch.None, batch.Record{Value: []byte("old")}))
	s.store.Drop(s.Log)
	s.Log = s.store.Log(s.Name())
	s.Lead(0, nil)
	s.Acknowledge(Alone, false)
	s.add(build(batch.None, batch.Record{Value: []byte("new")}))
	s.restart()
	if records := s.consume(); len(records) != 1 || string(records[0].Value) != "new" {
		t.Fatalf("got %+v", records)
	}
}

// FuzzStoredFiles gives its input a valid checksum, so that it reaches each parser.
func FuzzStoredFiles(f *testing.F) {
	c := change{name: Name{"t", 1}, end: 5, claim: &claim{Owner: "o"}, rebase: &rebase{Epochs: []EpochStart{{1, 2}}}}
	checkpoint, _ := (&snapshot{Logs: []storedLog{{Segments: []Extent{{Size: 1}}}}}).encode()
	blocks := (&index{blocks: []block{{}, {pos: 9}}, size: 20}).encode()
	for _, seed := range [][]byte{c.appendTo(nil), checkpoint[:len(checkpoint)-4], blocks[:len(blocks)-4]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		framed := append(make([]byte, frameHeaderSize), data...)
		sealFrame(framed, salt{1}, 1, 1)
		if frames := findFrames(framed, salt{1}); len(frames) != 1 || len(frames[0].body) != len(data) {
			t.Fatalf("a sealed frame is found as %v", frames)
		}
		findFrames(data, salt{})
		_, _ = readChange(&kbin.Reader{Src: data})
		summed := withChecksum(data[:len(data):len(data)])
		_, _ = decodeSnapshot(summed)
		if x := decodeIndex(summed); len(x.blocks) > 0 && string(x.encode()) != string(summed) {
			t.Fatal("an accepted index does not round trip")
		}
	})
}

func TestFinishedSegmentsHoldNothingButBatches(t *testing.T) {
	s := newSubject(t, Policy{SegmentBytes: padFrom + 3*strideBytes, SegmentAge: time.Hour})
	batches := 0
	fill := func(n int) {
		for range n {
			s.add(build(batch.None, batch.Record{Value: make([]byte, 10_000)}))
			batches++
		}
	}
	for _, restart := range []func(){s.restart, func() { s.open(s.fs.AfterKill()) }} {
		fill(240)
		restart()
		for _, seg := range s.segments {
			if data, err := disk.ReadFile(s.fs, seg.name); err != nil || int64(len(data)) != seg.Size {
				t.Fatalf("%s has %d bytes, of which %d are batches: %v", seg.name, len(data), seg.Size, err)
			}
		}
	}
	if got := len(s.consume()); got != batches {
		t.Fatalf("%d of %d records are left", got, batches)
	}
}
