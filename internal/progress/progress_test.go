package progress

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFormats(t *testing.T) {
	for got, want := range map[string]string{
		Bytes(0): "0 B", Bytes(999): "999 B", Bytes(999_700): "1 MB", Bytes(1_254_000_000): "1.25 GB",
		Count(1, "topic"): "1 topic", Count(1234567, "record"): "1,234,567 records", Count(100, "x"): "100 xs",
		Duration(1234 * time.Millisecond): "1.2s", Duration(61500 * time.Millisecond): "1m2s",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheRateAndTimeLeftFollowTheRecentPast(t *testing.T) {
	var m meter
	var e estimate
	for second := range int64(100) {
		done := min(second, 50)*1000 + max(second-50, 0)*10
		e = m.add(Reading{Records: done, Bytes: done * 100, Done: done, Total: 51_000}, time.Unix(second, 0))
	}
	if got, want := (Job{}).caption(e), "  99%  50,490 records  1 kB/s  52s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOffATerminalAnIdleDaemonIsQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		d := New(&out)
		stop := d.Track(Job{Endless: true, Log: slog.New(slog.NewTextHandler(d, nil)), Read: func() Reading {
			return Reading{Records: 5, Bytes: 5000, Done: 5, Total: 8}
		}})
		time.Sleep(time.Hour)
		stop()
		if text := out.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, `records=5 size="5 kB" rate="500 B/s" behind=3`) {
			t.Errorf("the log is %q", text)
		}
	})
}
