package standby

import (
	"bytes"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
)

func sampleRequest() *Request {
	return &Request{Op: Append, Owner: "nightly", Partitions: []RequestPartition{
		{Topic: "a", Partition: 1, TopicID: [16]byte{1}, Epoch: 2, ExpectedEnd: 3, NewEnd: 9, LogStart: 4,
			Checkpoint: []byte("at"), Batches: [][]byte{[]byte("first")}},
		{Topic: "idle", SourceTopicID: [16]byte{2}, Reclaim: true},
		{Topic: "b", Checkpoint: []byte{}, Batches: [][]byte{[]byte("second")}},
	}}
}

func TestRequestRoundTripsWithPayloadsLast(t *testing.T) {
	want := sampleRequest()
	body := want.AppendTo(nil)
	if !bytes.Equal(body, append(want.AppendHead(nil), "firstsecond"...)) {
		t.Fatal("the body is not the head followed by the payloads")
	}
	var got Request
	if err := got.ReadFrom(body); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, &got); diff != "" {
		t.Fatal(diff)
	}
	for cut := range body {
		if got.ReadFrom(body[:cut]) == nil {
			t.Fatalf("accepted a body cut at %d", cut)
		}
	}
}

func TestResponseRoundTripsWithItsErrors(t *testing.T) {
	want := Response{Partitions: []ResponsePartition{
		{Topic: "a", State: State{End: 5, LogStart: 1, Owner: "o", Epoch: 3, Released: true, Checkpoint: []byte("c")}},
		{ErrorCode: int16(ErrFenced), ErrorMessage: "epoch 4"},
		{ErrorCode: kerr.UnknownTopicID.Code},
	}}
	var got Response
	if err := got.ReadFrom(want.AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	for i, wantErr := range []error{nil, ErrFenced, kerr.UnknownTopicID} {
		if err := got.Partitions[i].Err(); !errors.Is(err, wantErr) {
			t.Errorf("partition %d: got %v, want %v", i, err, wantErr)
		}
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(sampleRequest().AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		var first, second Request
		if first.ReadFrom(body) != nil {
			return
		}
		if err := second.ReadFrom(first.AppendTo(nil)); err != nil || !cmp.Equal(first, second) {
			t.Fatalf("an accepted request does not round trip: %v", err)
		}
	})
}
