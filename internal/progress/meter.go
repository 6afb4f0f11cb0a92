package progress

import "time"

// A Reading is how far a job has come.
type Reading struct {
	Records, Bytes int64
	// Done and Total are in any one unit. Total is 0 while unknown.
	Done, Total int64
}

// rateWindow is how far back a rate looks: long enough to smooth over a flush.
const rateWindow = 5 * time.Second

// A meter turns readings into a recent rate and a time left.
type meter struct{ samples []sample }

type sample struct {
	Reading
	at time.Time
}

// An estimate is a reading with what follows from those before it.
type estimate struct {
	Reading
	bytesPerSecond int64
	left           time.Duration // 0 if unknown
}

func (m *meter) add(r Reading, now time.Time) estimate {
	m.samples = append(m.samples, sample{r, now})
	for len(m.samples) > 2 && now.Sub(m.samples[1].at) >= rateWindow {
		m.samples = m.samples[1:]
	}
	e, oldest := estimate{Reading: r}, m.samples[0]
	elapsed := now.Sub(oldest.at).Seconds()
	if elapsed <= 0 {
		return e
	}
	e.bytesPerSecond = int64(float64(max(r.Bytes-oldest.Bytes, 0)) / elapsed)
	if moved := r.Done - oldest.Done; moved > 0 && r.Total > r.Done {
		const longest = 1000 * time.Hour
		seconds := min(elapsed*float64(r.Total-r.Done)/float64(moved), longest.Seconds())
		e.left = time.Duration(seconds+1) * time.Second
	}
	return e
}

func (e estimate) rate() string { return Bytes(e.bytesPerSecond) + "/s" }
