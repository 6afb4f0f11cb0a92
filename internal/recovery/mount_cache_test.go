package recovery

import (
	"context"
	"errors"
	"testing"

	"pgregory.net/rapid"

	"lifeboat/connectors"
)

func TestTheCacheStaysWithinItsLimitAndForgetsFailures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := newCache(context.Background(), 300)
		defer c.close()
		for range 50 {
			p := connectors.Partition{Index: rapid.Int32Range(0, 2).Draw(t, "partition")}
			from, fails := 10*rapid.Int64Range(0, 5).Draw(t, "block"), rapid.Bool().Draw(t, "fails")
			cached := c.find(p, from+9) != nil
			read := false
			b := &block{partition: p, from: from, next: from + 10, size: rapid.Int64Range(1, 60).Draw(t, "size")}
			data, err := c.load(b, from, c.demand, func(context.Context) ([]byte, error) {
				if read = true; fails {
					return nil, errors.New("unreachable")
				}
				return []byte{byte(p.Index), byte(from)}, nil
			}).wait(context.Background())
			switch {
			case read == cached:
				t.Fatalf("cached is %v, and so is read", cached)
			case err != nil && c.find(p, from) != nil:
				t.Fatal("a failed load is remembered")
			case err == nil && (data[0] != byte(p.Index) || data[1] != byte(from)):
				t.Fatalf("got block %v for %d of %s", data, from, p)
			case c.used > c.limit:
				t.Fatalf("%d bytes are cached", c.used)
			}
		}
	})
}
