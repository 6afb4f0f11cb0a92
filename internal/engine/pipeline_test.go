package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/generate"
)

type ackedSource struct {
	connectors.Source
	ack func(connectors.Positions)
}

func (s ackedSource) Ack(_ context.Context, durable connectors.Positions) error {
	s.ack(durable)
	return nil
}

func TestFaultsAtAnyCallLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(seed, 0))
			sink := &memorySink{tuning: connectors.Tuning{Concurrent: seed%2 == 0, FlushEvery: 50 * time.Millisecond}}
			sink.fault = func(string) error {
				mu.Lock()
				defer mu.Unlock()
				if random.IntN(8) == 0 {
					return errFlaky
				}
				return nil
			}
			p := newPipeline(generate.Config{Count: 1000, Rate: 1000}, sink)
			p.Source = ackedSource{p.Source, func(durable connectors.Positions) {
				for partition, at := range durable {
					if sink.positions[partition] != at {
						t.Errorf("seed %d: %s was acknowledged at %d before it was durable", seed, partition, at.Offset)
					}
				}
			}}
			if err := p.Run(t.Context()); err != nil || !sink.exact(1000) || p.Env.Memory.Used() != 0 {
				t.Fatalf("seed %d: error %v, %d records, %d bytes still held", seed, err, sink.count(), p.Env.Memory.Used())
			}
		})
	}
}

func TestMemoryPressureFlushesASinkThatHoldsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &memorySink{tuning: connectors.Tuning{FlushEvery: time.Hour}}
		p, began := newPipeline(generate.Config{Count: 30_000}, sink), time.Now()
		if err := p.Run(t.Context()); err != nil || !sink.exact(30_000) {
			t.Fatalf("error %v, %d records", err, sink.count())
		}
		if sink.flushes < 5 || time.Since(began) > time.Second {
			t.Errorf("%d flushes in %s", sink.flushes, time.Since(began))
		}
		if c := p.Counts(); c.Records != 30_000 || c.Done != 30_000 || c.Total != 30_000 || c.Partitions != 3 || c.Topics != 1 {
			t.Errorf("counts are %+v", c)
		}
	})
}

func TestOnlyARunWithAnEndGivesUp(t *testing.T) {
	for _, once := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			sink := &memorySink{fault: func(call string) error {
				if call == "write" && time.Since(began) < time.Hour {
					return errFlaky
				}
				return nil
			}}
			p := newPipeline(generate.Config{Count: 10}, sink)
			p.Env.Once = once
			err := p.Run(t.Context())
			if once && (err == nil || !strings.Contains(err.Error(), "gave up after 1m0s") || time.Since(began) != time.Minute) {
				t.Errorf("after %s the error is %v", time.Since(began), err)
			}
			if !once && (err != nil || !sink.exact(10)) {
				t.Errorf("the daemon ended with %v and %d records", err, sink.count())
			}
		})
	}
}

func TestProgressPutsOffGivingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &memorySink{fault: func(call string) error {
			if call == "flushed" && time.Now().Unix()%2 == 0 {
				return errFlaky
			}
			return nil
		}}
		p := newPipeline(generate.Config{Count: 3000, Rate: 10}, sink)
		if err := p.Run(t.Context()); err != nil || !sink.exact(3000) {
			t.Fatalf("error %v, %d records", err, sink.count())
		}
	})
}

func TestAFailedWriteIsNeverFlushed(t *testing.T) {
	fatal := errors.New("disk full")
	sink := &memorySink{fault: func(call string) error { return map[string]error{"write": fatal}[call] }}
	if err := newPipeline(generate.Config{Count: 10}, sink).Run(t.Context()); !errors.Is(err, fatal) || sink.flushes != 0 {
		t.Fatalf("error %v after %d flushes", err, sink.flushes)
	}
}

type copierSink struct {
	memorySink
	calls []string
}

func (s *copierSink) Prepare(context.Context, *connectors.Inventory) (connectors.Positions, error) {
	s.calls = append(s.calls, "prepare")
	return connectors.Positions{{Topic: "orders", Index: 1}: {}}, nil
}

func (s *copierSink) Finish(_ context.Context, inv *connectors.Inventory) error {
	s.calls = append(s.calls, "finish "+inv.Topics[0].Name)
	return nil
}

func TestACopierChoosesPartitionsAndFinishes(t *testing.T) {
	sink := new(copierSink)
	err := newPipeline(generate.Config{Count: 30}, sink).Run(t.Context())
	if err != nil || !sink.exact(10) || !slices.Equal(sink.calls, []string{"prepare", "finish orders"}) {
		t.Fatalf("error %v, %d records, calls %v", err, sink.count(), sink.calls)
	}
}

func TestAStopFlushesWhatIsInHandAndDoesNotFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := &copierSink{memorySink: memorySink{tuning: connectors.Tuning{FlushEvery: time.Hour}}}
		p := newPipeline(generate.Config{Count: 3000, Rate: 10}, sink)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Second, cancel)
		err := p.Run(ctx)
		if n := sink.count(); !errors.Is(err, ErrStopped) || n < 100 || n != int(p.Counts().Records) || len(sink.calls) != 1 {
			t.Fatalf("error %v, %d records, calls %v", err, n, sink.calls)
		}
	})
}

type hangingSink struct{ memorySink }

func (*hangingSink) Flush(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAStopDoesNotWaitForeverForASink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if err := newPipeline(generate.Config{Count: 10}, new(hangingSink)).Run(ctx); !errors.Is(err, errStopTimeout) {
			t.Fatalf("the error is %v", err)
		}
	})
}

func TestBreaksAreReportedUnlessTheSinkCopies(t *testing.T) {
	for sink, want := range map[connectors.Sink]Status{new(memorySink): Incomplete, new(copierSink): Done} {
		p := newPipeline(generate.Config{}, sink)
		p.Source = sourceFunc(func(ctx context.Context, out connectors.Output) error {
			return out.Write(ctx, &connectors.Chunk{Break: &connectors.Break{Kind: connectors.Gap, From: 5, To: 9}})
		})
		err := p.Run(t.Context())
		if r := newResult("test", true, err, p.Env.Report.Findings()); r.Status != want {
			t.Errorf("%T: the result is %+v", sink, r)
		}
	}
}
