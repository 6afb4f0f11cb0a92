package harness

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Edit decodes the response, lets change alter it, and encodes it again.
func (x *Exchange) Edit(change func(kmsg.Response)) error {
	resp := kmsg.ResponseForKey(x.Key)
	resp.SetVersion(x.Version)
	header := headerLength(resp)
	if err := resp.ReadFrom(x.Response[header:]); err != nil {
		return err
	}
	change(resp)
	x.Response = resp.AppendTo(x.Response[:header:header])
	return nil
}

// editFetch replaces each partition's records in a fetch response, and leaves other responses alone.
func (x *Exchange) editFetch(replace func(records []byte) []byte) error {
	if x.Key != kmsg.Fetch.Int16() {
		return nil
	}
	return x.Edit(func(resp kmsg.Response) {
		for _, topic := range resp.(*kmsg.FetchResponse).Topics {
			for i, p := range topic.Partitions {
				if len(p.RecordBatches) > 0 {
					topic.Partitions[i].RecordBatches = replace(p.RecordBatches)
				}
			}
		}
	})
}

// EmptyFetches makes the next n answers that hold a partition's records arrive without them, as a
// throttled broker's do. The result counts those that were emptied.
func (p *Proxy) EmptyFetches(n int64) *atomic.Int64 {
	emptied := new(atomic.Int64)
	p.SetFilter(func(x *Exchange) bool {
		return x.editFetch(func(records []byte) []byte {
			if emptied.Load() >= n {
				return records
			}
			emptied.Add(1)
			return []byte{}
		}) == nil
	})
	return emptied
}

// Trickle cuts each partition's share of a fetch to about limit bytes, as a broker may, so that a
// small topic takes many fetches. It works beside any filter.
func (p *Proxy) Trickle(limit int) { p.trickle.Store(int64(limit)) }

func (p *Proxy) shorten(x *Exchange) error {
	limit := int(p.trickle.Load())
	if limit == 0 {
		return nil
	}
	return x.editFetch(func(records []byte) []byte {
		firstBatch := 12 + int(binary.BigEndian.Uint32(records[8:]))
		return records[:min(len(records), max(limit, firstBatch))]
	})
}

// Hold lets skip responses of the given kinds through and holds the rest back, so that a test can
// act in the middle of a run. The channel is closed when the first is held; release lets them go.
func (p *Proxy) Hold(t T, skip int64, keys ...kmsg.Key) (held <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var seen atomic.Int64
	p.SetFilter(func(x *Exchange) bool {
		for _, key := range keys {
			if x.Key != key.Int16() {
				continue
			}
			n := seen.Add(1)
			if n == skip+1 {
				close(reached)
			}
			if n > skip {
				<-released
			}
		}
		return true
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return reached, release
}
