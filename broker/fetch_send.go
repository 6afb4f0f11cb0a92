package broker

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/log"
)

// fetchEncoder writes a Fetch response around its records. kmsg would need
// them in memory; here they go from file to socket.
type fetchEncoder struct {
	version  int16
	flexible bool
	buf      []byte
	splices  []splice
}

// splice is records that belong at a position of the buffer.
type splice struct {
	at      int
	records *log.Records
}

// length writes the length of an array or of bytes; -1 is null.
func (e *fetchEncoder) length(n int) {
	if e.flexible {
		e.buf = kbin.AppendUvarint(e.buf, uint32(n+1))
	} else {
		e.buf = kbin.AppendInt32(e.buf, int32(n))
	}
}

func (e *fetchEncoder) tags() {
	if e.flexible {
		e.buf = append(e.buf, 0)
	}
}

func (e *fetchEncoder) response(r *kmsg.FetchRequest, parts []fetched) error {
	e.buf = kbin.AppendInt32(e.buf, 0) // throttle time
	if e.version >= 7 {
		e.buf = kbin.AppendInt32(kbin.AppendInt16(e.buf, 0), 0) // error code, session id
	}
	e.length(len(r.Topics))
	for _, t := range r.Topics {
		switch {
		case e.version >= 13:
			e.buf = kbin.AppendUuid(e.buf, t.TopicID)
		case e.flexible:
			e.buf = kbin.AppendCompactString(e.buf, t.Topic)
		default:
			e.buf = kbin.AppendString(e.buf, t.Topic)
		}
		e.length(len(t.Partitions))
		for i := range t.Partitions {
			if err := e.partition(&parts[i], r.IsolationLevel == 1); err != nil {
				return err
			}
		}
		parts = parts[len(t.Partitions):]
		e.tags()
	}
	e.tags()
	return nil
}

func (e *fetchEncoder) partition(p *fetched, committed bool) (err error) {
	// Below this size, a copy costs less than the system calls that avoid it.
	const copiedBytes = 8 << 10
	code, w := p.outcome()
	e.buf = kbin.AppendInt16(kbin.AppendInt32(e.buf, p.asked.Partition), code)
	e.buf = kbin.AppendInt64(kbin.AppendInt64(e.buf, w.End), w.Stable)
	if e.version >= 5 {
		e.buf = kbin.AppendInt64(e.buf, w.Start)
	}
	if committed {
		e.length(len(p.records.Aborted))
	} else {
		e.length(-1)
	}
	for _, a := range p.records.Aborted {
		e.buf = kbin.AppendInt64(kbin.AppendInt64(e.buf, a.ProducerID), a.First)
		e.tags()
	}
	if e.version >= 11 {
		e.buf = kbin.AppendInt32(e.buf, -1) // preferred read replica
	}
	e.length(int(p.records.Size()))
	if p.records.Size() > copiedBytes {
		e.splices = append(e.splices, splice{len(e.buf), &p.records})
	} else {
		e.buf, err = p.records.AppendTo(e.buf)
	}
	e.tags()
	return err
}

func (s *session) sendFetched(r *kmsg.FetchRequest, parts []fetched) error {
	e := fetchEncoder{version: r.Version, flexible: r.IsFlexible(), buf: s.beginFrame(s.correlation, r.IsFlexible())}
	if err := e.response(r, parts); err != nil {
		return err
	}
	s.keepBuffer(e.buf)
	size := int64(len(e.buf) - 4)
	for _, sp := range e.splices {
		size += sp.records.Size()
	}
	binary.BigEndian.PutUint32(e.buf, uint32(size))
	s.counters.bytesOut.Add(size)
	sent := 0
	for _, sp := range e.splices {
		if err := s.write(e.buf[sent:sp.at]); err != nil {
			return err
		}
		if err := sp.records.Send(s.conn); err != nil {
			return err
		}
		sent = sp.at
	}
	if sent == len(e.buf) {
		return nil
	}
	return s.write(e.buf[sent:])
}
