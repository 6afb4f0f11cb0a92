package harness

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Edit decodes the response, lets change alter it, and encodes it again.
func (x *Exchange) Edit(change func(kmsg.Response)) error {
	resp := kmsg.ResponseForKey(x.Key)
	resp.SetVersion(x.Version)
	header := 4
	if resp.IsFlexible() && x.Key != kmsg.ApiVersions.Int16() {
		header++ // an empty list of tags
	}
	if err := resp.ReadFrom(x.Response[header:]); err != nil {
		return err
	}
	change(resp)
	x.Response = resp.AppendTo(x.Response[:header:header])
	return nil
}

// EmptyFetches makes the next n fetch responses that hold records arrive without them, as a
// throttled broker's do. The result counts those that were emptied.
func (p *Proxy) EmptyFetches(n int64) *atomic.Int64 {
	emptied := new(atomic.Int64)
	p.SetFilter(func(x *Exchange) bool {
		if x.Key != kmsg.Fetch.Int16() || emptied.Load() >= n {
			return true
		}
		err := x.Edit(func(resp kmsg.Response) {
			held := 0
			for _, topic := range resp.(*kmsg.FetchResponse).Topics {
				for i := range topic.Partitions {
					held += len(topic.Partitions[i].RecordBatches)
					topic.Partitions[i].RecordBatches = []byte{}
				}
			}
			if held > 0 {
				emptied.Add(1)
			}
		})
		return err == nil
	})
	return emptied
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
