// Package progress shows how jobs are going: as bars on a terminal, and as log
// lines anywhere else. It polls, so a job pays nothing for being watched.
package progress

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

const (
	drawEvery = 200 * time.Millisecond
	logEvery  = 10 * time.Second
)

// A Display is a process's standard error. What is written to it appears above the bars.
type Display struct {
	out      io.Writer
	terminal bool

	mu   sync.Mutex
	bars *mpb.Progress // nil while there are none
	jobs int
}

// New returns a display on out.
func New(out io.Writer) *Display {
	f, ok := out.(*os.File)
	return &Display{out: out, terminal: ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"}
}

func (d *Display) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bars != nil {
		return d.bars.Write(p)
	}
	return d.out.Write(p)
}

// A Job is something to show the progress of.
type Job struct {
	Name string
	// Endless jobs show how far behind they are, in place of a time left.
	Endless bool
	Read    func() Reading
	// Log takes the lines that stand in for a bar.
	Log *slog.Logger
}

// Track shows a job until the function that it returns is called.
func (d *Display) Track(job Job) (stop func()) {
	every, show, remove := logEvery, job.logger(), func() {}
	if d.terminal {
		every = drawEvery
		show, remove = d.addBar(job)
	}
	done := make(chan struct{})
	var poller sync.WaitGroup
	poller.Go(func() {
		var m meter
		m.add(Reading{}, time.Now())
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		for {
			select {
			case now := <-ticker.C:
				show(m.add(job.Read(), now))
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		poller.Wait()
		remove()
	}
}

func (job Job) logger() func(estimate) {
	var last Reading
	return func(e estimate) {
		if job.Endless && e.Reading == last {
			return
		}
		last = e.Reading
		attrs := []any{"records", e.Records, "size", Bytes(e.Bytes), "rate", e.rate()}
		switch {
		case e.Total == 0:
		case job.Endless:
			attrs = append(attrs, "behind", e.Total-e.Done)
		case e.left > 0:
			attrs = append(attrs, "percent", 100*e.Done/e.Total, "left", e.left)
		default:
			attrs = append(attrs, "percent", 100*e.Done/e.Total)
		}
		job.Log.Info("progress", attrs...)
	}
}

func (job Job) caption(e estimate) string {
	text := fmt.Sprintf(" %s  %s", Count(e.Records, "record"), e.rate())
	switch {
	case e.Total == 0:
		return text
	case job.Endless && e.Done == e.Total:
		return text + "  caught up"
	case job.Endless:
		return fmt.Sprintf("%s  %s behind", text, Count(e.Total-e.Done, "offset"))
	case e.left > 0:
		text += fmt.Sprintf("  %s left", e.left)
	}
	return fmt.Sprintf(" %3d%% %s", 100*e.Done/e.Total, text)
}

func (d *Display) addBar(job Job) (show func(estimate), remove func()) {
	const steps, width, longestName = 1000, 24, 20
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.jobs++; d.bars == nil {
		d.bars = mpb.New(mpb.WithOutput(d.out), mpb.WithRefreshRate(drawEvery))
	}
	var mu sync.Mutex
	caption := " starting"
	bar := d.bars.AddBar(0, mpb.BarWidth(width),
		mpb.PrependDecorators(decor.Name(fmt.Sprintf("%.*s", longestName, job.Name), decor.WCSyncWidthR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
			mu.Lock()
			defer mu.Unlock()
			return caption
		})))
	bar.SetTotal(steps, false)
	show = func(e estimate) {
		bar.SetCurrent(steps * e.Done / max(e.Total, 1))
		mu.Lock()
		defer mu.Unlock()
		caption = job.caption(e)
	}
	return show, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		bar.Abort(true)
		if d.jobs--; d.jobs == 0 {
			d.bars.Wait()
			d.bars = nil
		}
	}
}
