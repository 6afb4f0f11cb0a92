//go:build bench

package main

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"lifeboat/integration/harness"
)

// orders are seeded JSON orders, about 35 MB of them. Workloads cycle through them.
var orders = seeded(1, 72_000, newOrder)

func seeded(seed uint64, count int, draw func(*rand.Rand) harness.Record) func() []harness.Record {
	return sync.OnceValue(func() []harness.Record {
		random := rand.New(rand.NewPCG(seed, 2))
		all := make([]harness.Record, count)
		for i := range all {
			all[i] = draw(random)
		}
		return all
	})
}

var (
	statuses  = []string{"created", "paid", "shipped", "delivered", "cancelled"}
	qualities = []string{"steel", "cotton", "wireless", "compact", "oak", "ceramic", "folding", "waterproof"}
	goods     = []string{"kettle", "lamp", "backpack", "keyboard", "blanket", "chair", "speaker", "bottle", "jacket", "shelf"}
	streets   = []string{"Harbour Road", "Mill Lane", "Station Street", "Church Avenue", "Park Row", "Quay Side"}
	cities    = []string{"Lisbon", "Hamburg", "Leeds", "Toronto", "Austin", "Lyon", "Osaka", "Gdansk"}
	countries = []string{"PT", "DE", "GB", "CA", "US", "FR", "JP", "PL"}
)

func newOrder(r *rand.Rand) harness.Record {
	one := func(of []string) string { return of[r.IntN(len(of))] }
	key := fmt.Appendf(nil, "customer-%06d", r.IntN(1_000_000))
	placed := time.Date(2026, 1, 1, 0, 0, r.IntN(365*86400), r.IntN(1000)*1e6, time.UTC)
	v := fmt.Appendf(nil, `{"order_id":"%08x-%04x-4%03x-a%03x-%012x","customer":"%s","placed_at":"%s","status":"%s","payment":"%016x","items":[`,
		r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<12), r.Int64N(1<<48),
		key, placed.Format("2006-01-02T15:04:05.000Z"), one(statuses), r.Uint64())
	for range 1 + r.IntN(5) {
		v = fmt.Appendf(v, `{"sku":"SKU-%08X","name":"%s %s","quantity":%d,"price":%d.%02d},`,
			r.Uint32(), one(qualities), one(goods), 1+r.IntN(9), 1+r.IntN(499), r.IntN(100))
	}
	city := r.IntN(len(cities))
	v = fmt.Appendf(v[:len(v)-1], `],"address":{"street":"%d %s","city":"%s","postcode":"%05d","country":"%s"}}`,
		1+r.IntN(999), one(streets), cities[city], r.IntN(100_000), countries[city])
	return harness.Record{Key: key, Value: v}
}
