package txn

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

type recorder struct {
	saved    map[string]State
	markers  []Marker
	markFail error
	ids      int64
}

func (r *recorder) Save(id string, state *State) error {
	if delete(r.saved, id); state != nil {
		r.saved[id] = *state
	}
	return nil
}

func (r *recorder) Mark(_ Scope, marker Marker) error {
	if r.markFail == nil {
		r.markers = append(r.markers, marker)
	}
	return r.markFail
}

func (r *recorder) NewProducerID() (int64, error) {
	r.ids++
	return r.ids, nil
}

var (
	now    = time.UnixMilli(1e12)
	limits = Limits{MaxTimeout: time.Hour, IDExpiry: 24 * time.Hour}
	scope  = Scope{Partitions: map[string][]int32{"t": {0}}}
)

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// ongoing returns a coordinator whose id "x" has a transaction open.
func ongoing(t *testing.T, p Producer) (*Coordinator, *recorder) {
	r := &recorder{saved: map[string]State{}, ids: p.ID}
	c := New(r, limits, []State{{ID: "x", Producer: p, Previous: None, Status: Empty, Timeout: time.Minute}})
	want(t, c.Write("x", p, scope, false, now, func() { t.Fatal("a write to a partition that was not added ran") }), kerr.TransactionAbortable)
	want(t, c.Write("x", p, scope, true, now, func() {}), nil)
	return c, r
}

func end(c *Coordinator, p Producer, commit, bump bool) error {
	_, err := c.End("x", p, commit, bump, now)
	return err
}

func TestEndingTwice(t *testing.T) {
	for _, bump := range []bool{false, true} {
		p := Producer{1, 3}
		c, r := ongoing(t, p)
		want(t, end(c, Producer{2, 3}, true, bump), kerr.InvalidProducerIDMapping)
		want(t, end(c, Producer{1, 2}, true, bump), kerr.ProducerFenced)
		want(t, errors.Join(end(c, p, true, bump), end(c, p, true, bump)), nil)
		want(t, end(c, p, false, bump), kerr.InvalidTxnState)
		if len(r.markers) != 1 || bump != (r.markers[0].Epoch == 4) {
			t.Fatalf("with bump %v the markers are %v", bump, r.markers)
		}
	}
}

func TestADecisionIsCarriedOutAfterARestart(t *testing.T) {
	p := Producer{1, 0}
	c, r := ongoing(t, p)
	r.markFail = errors.New("the disk is full")
	want(t, end(c, p, true, true), nil)
	want(t, c.Write("x", Producer{1, 1}, scope, true, now, func() {}), kerr.ConcurrentTransactions)
	r.markFail = nil
	want(t, New(r, limits, []State{r.saved["x"]}).Tick(now.Add(time.Hour)), nil)
	if got := fmt.Sprint(r.markers, r.saved["x"].Status); got != "[{{1 1} 1 true}]CompleteCommit" {
		t.Fatal(got)
	}
}

func TestOnlyAProducerThatTimedOutMayRecover(t *testing.T) {
	p := Producer{1, 0}
	c, _ := ongoing(t, p)
	want(t, c.Tick(now.Add(2*time.Minute)), nil)
	recovered, err := c.Init("x", time.Minute, p, now)
	want(t, err, nil)
	_, err = c.Init("x", time.Minute, None, now)
	want(t, err, nil)
	_, err = c.Init("x", time.Minute, recovered, now)
	want(t, err, kerr.ProducerFenced)
}

func TestTheLastEpochMovesToANewID(t *testing.T) {
	p := Producer{1, math.MaxInt16 - 1}
	c, r := ongoing(t, p)
	for range 2 {
		if next, err := c.End("x", p, true, true, now); err != nil || next != (Producer{2, 0}) || r.markers[0].Producer != (Producer{1, math.MaxInt16}) {
			t.Fatal(next, err, r.markers)
		}
	}
	want(t, c.Tick(now.Add(25*time.Hour)), nil)
	if len(r.saved) > 0 || len(c.List()) > 0 {
		t.Fatal("the idle id was not forgotten")
	}
}
