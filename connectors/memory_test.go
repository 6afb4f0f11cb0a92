package connectors

import (
	"context"
	"errors"
	"testing"

	"pgregory.net/rapid"
)

func TestAcquireWaitsAndSignalsPressure(t *testing.T) {
	m := NewMemory(4 << 20)
	pressure, stop := m.Pressure()
	defer stop()
	held := m.Take(3 << 20).Retain()
	acquired := make(chan *Buffer)
	go func() {
		b, _ := m.Acquire(t.Context(), 1<<20)
		acquired <- b
	}()
	<-pressure
	held.Release()
	if m.Used() != 3<<20 {
		t.Fatalf("%d bytes are in use while a reference is left", m.Used())
	}
	held.Release()
	if b := <-acquired; len(b.Bytes) != 1<<20 {
		t.Fatalf("got %d bytes", len(b.Bytes))
	}
}

func TestARequestLargerThanTheBudgetPassesAlone(t *testing.T) {
	m := NewMemory(1 << 20)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Acquire(ended, 8<<20); err != nil {
		t.Fatal(err)
	}
	if _, err := m.Acquire(ended, 1); !errors.Is(err, context.Canceled) {
		t.Fatalf("a second request gave %v", err)
	}
}

func TestBuffersNeverOverlapAndThePoolStaysWithinTheBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := NewMemory(64 << 10)
		var held []*Buffer
		for step := range 60 {
			if len(held) > 0 && rapid.Bool().Draw(t, "release") {
				held[0].Release()
				held = held[1:]
			} else {
				held = append(held, m.Take(rapid.IntRange(1, 9000).Draw(t, "size")))
				held[len(held)-1].Bytes[0] = byte(step)
			}
			for i := 1; i < len(held); i++ {
				if held[i].Bytes[0] <= held[i-1].Bytes[0] {
					t.Fatal("two buffers share memory")
				}
			}
			if m.idle > 0 && m.used+m.idle > m.limit {
				t.Fatalf("%d bytes idle beside %d used", m.idle, m.used)
			}
		}
		for _, b := range held {
			b.Release()
		}
		if m.Used() != 0 {
			t.Fatalf("%d bytes leaked", m.Used())
		}
	})
}
