package config

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone database

	"github.com/robfig/cron/v3"
)

// A Schedule is a cron expression. The zero Schedule is none.
type Schedule struct {
	cron cron.Schedule
	text string
}

// String returns the schedule as it was written.
func (s Schedule) String() string { return s.text }

// IsSet reports whether there is a schedule.
func (s *Schedule) IsSet() bool { return s.cron != nil }

// UnmarshalText reads five cron fields, or a form such as @daily or @every 15m.
func (s *Schedule) UnmarshalText(text []byte) error {
	if strings.Contains(string(text), "TZ=") {
		return errors.New("give the zone as the pipeline's `timezone`")
	}
	parsed, err := cron.ParseStandard(strings.ToLower(strings.TrimSpace(string(text))))
	if err != nil {
		return fmt.Errorf(`%w; want minute, hour, day, month and weekday as in "0 2 * * *", or @daily, or @every 15m`, err)
	}
	if every, ok := strings.CutPrefix(string(text), "@every "); ok {
		if d, _ := time.ParseDuration(every); d < time.Second {
			return errors.New("the interval must be at least 1s")
		}
	}
	if parsed.Next(time.Now()).IsZero() {
		return errors.New("no date ever matches")
	}
	s.cron, s.text = parsed, string(text)
	return nil
}

// Next returns the first time after t that the schedule names on the zone's
// clocks. A time of day that a change of clocks skips or repeats comes once.
func (s *Schedule) Next(t time.Time, zone Zone) time.Time {
	const everyHour = 1<<24 - 1
	location := zone.Location()
	if spec, ok := s.cron.(*cron.SpecSchedule); !ok || spec.Hour&everyHour == everyHour {
		return s.cron.Next(t.In(location))
	}
	for clock := onClocks(t.In(location), time.UTC); ; {
		clock = s.cron.Next(clock)
		next := onClocks(clock, location)
		if early := clock.Sub(onClocks(next, time.UTC)); early > 0 {
			next = next.Add(early)
		}
		if next.After(t) {
			return next
		}
	}
}

// onClocks returns when the clocks of location show what t's clock does.
func onClocks(t time.Time, location *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, location)
}

// A Zone is a time zone. The zero Zone is UTC.
type Zone struct{ location *time.Location }

// Location returns the zone for package time.
func (z Zone) Location() *time.Location {
	if z.location == nil {
		return time.UTC
	}
	return z.location
}

// String returns the zone's name.
func (z Zone) String() string { return z.Location().String() }

// UnmarshalText reads a name from the IANA database.
func (z *Zone) UnmarshalText(text []byte) (err error) {
	if z.location, err = time.LoadLocation(string(text)); err != nil {
		return errors.New("want a zone such as UTC, Europe/Paris or America/New_York, with its capitals")
	}
	return nil
}
