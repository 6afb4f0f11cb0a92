package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"lifeboat/connectors"
)

type probe struct {
	Cluster string              `yaml:"cluster" ref:"cluster"`
	Topics  connectors.Patterns `yaml:"topics"`
	Mode    string              `yaml:"mode" enum:"fast,safe"`
	File    string              `yaml:"file" path:"true"`
	Pin     int                 `yaml:"pin" secret:"true"`
	Token   string              `yaml:"token" secret:"true"`
	Size    connectors.Size     `yaml:"size"`
	Every   time.Duration       `yaml:"every"`
	Count   int32               `yaml:"count"`
	On      *bool               `yaml:"on"`
}

func (p *probe) Defaults() { p.Count = 7 }

func (p *probe) Validate() error {
	if p.Count == 13 {
		return errors.New("unlucky")
	}
	return nil
}

type needy struct {
	URL string `yaml:"url" required:"true" doc:"Where to."`
}

func init() {
	connectors.RegisterSource(connectors.Info{Name: "probe"}, func(probe, *connectors.Env) (connectors.Source, error) { return nil, nil })
	connectors.RegisterSink(connectors.Info{Name: "needy"}, func(needy, *connectors.Env) (connectors.Sink, error) { return nil, nil })
}

// withSource is a config whose source's settings start on line 8.
func withSource(settings ...string) string {
	return "clusters:\n  prod: {brokers: a:1}\npipelines:\n  p:\n    sink: {type: needy, url: x}\n    source:\n      type: probe\n      " +
		strings.Join(settings, "\n      ") + "\n"
}

func TestSettingsAreDecoded(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TRICKY", "a\nb: ${NOT_EXPANDED} #")
	t.Setenv("COUNT", "1_000")
	if err := os.WriteFile(filepath.Join(dir, "secret"), []byte("hunter2\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	text := "x-base: &base {every: 1d12h, mode: safe}\n" + withSource("<<: *base", "cluster: prod", "topics: orders*", "mode: FAST",
		"file: a/b", "token: ${file:secret} ${TRICKY} ${UNSET:-no} $${X} $5", "size: 1.5 MiB", "count: ${COUNT}", "on: false")
	want := &probe{
		Cluster: "prod", Topics: []string{"orders*"}, Mode: "fast", File: filepath.Join(dir, "a/b"), Size: 3 << 19, Count: 1000,
		Token: "hunter2 a\nb: ${NOT_EXPANDED} # no ${X} $5", Every: 36 * time.Hour, On: new(false),
	}
	for _, saved := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), "---\n" + text + "---\n"} {
		c, err := parse(filepath.Join(dir, "c.yaml"), []byte(saved), "")
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, c.Pipelines["p"].Source.Settings); diff != "" {
			t.Error(diff)
		}
		if c.Memory != connectors.DefaultMemory || c.Pipelines["p"].GiveUpAfter != DefaultGiveUpAfter {
			t.Errorf("the defaults are missing: %+v", c)
		}
	}
}

func TestABareTLSKeyTurnsTLSOn(t *testing.T) {
	c, err := parse("c.yaml", []byte("clusters:\n  a:\n    brokers: a:1\n    tls:\n"), "")
	if err != nil || c.Clusters["a"].TLS == nil {
		t.Fatalf("TLS is off; error %v", err)
	}
}

func aliasBomb() string {
	text := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		text += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	return text
}

var faults = map[string]string{
	withSource("topcis: [a]"):                 `c.yaml:8: pipelines.p.source: unknown setting "topcis"; did you mean "topics"?`,
	withSource("Topics: [a]"):                 `did you mean "topics"?`,
	withSource("cluster: prud"):               `c.yaml:8: pipelines.p.source.cluster: "prud": no such name is under ` + "`clusters`" + `; did you mean "prod"?`,
	withSource("topics:"):                     "c.yaml:8: pipelines.p.source.topics: it has no value",
	withSource("count:\u00a01", "mode: fast"): "no-break spaces",
	withSource("mode: whatever"):              "use one of: fast, safe",
	withSource("count: 1", "count: 2"):        `c.yaml:9: pipelines.p.source: "count" is already set on line 8`,
	withSource("count: 3000000000"):           "want a whole number up to 2147483647",
	withSource("count: 13"):                   "c.yaml:7: pipelines.p.source: unlucky",
	withSource("count: [1]"):                  "want a single value",
	withSource("every: 30"):                   "want a duration with a unit",
	withSource("size: 5 bananas"):             "want a size such as",
	withSource("topics: ['[a']"):              "c.yaml:8: pipelines.p.source.topics: ",
	withSource("topics: [*]"):                 "put a pattern that starts with * in quotes",
	withSource("token: ${UNSET}"):             "the environment variable UNSET is not set",
	withSource("token: ${hunter2"):            "write ${NAME}",
	withSource("token: ${file:absent}"):       "open absent",
	withSource("pin: hunter2"):                "pin: the value is not valid",
	withSource("count: ${SECRET}"):            `"${SECRET}": want a whole number`,
	withSource() + "    after: [p]":           "c.yaml:9: pipelines.p.after: these pipelines wait for each other: p -> p",
	withSource() + "    after: [q]":           "no such name is under `pipelines`",
	withSource() + "    schedule: 0 2 * *":    "want minute, hour, day, month and weekday",
	withSource() + "    schedule: 0 0 30 2 *": "no date ever matches",
	withSource() + "    timezone: Mars":       "want a zone such as",
	withSource() + "    timezone: UTC":        "there is no schedule",

	"pipelines: {p: {source: {type: porbe}}}":                      `did you mean "probe"?`,
	"pipelines: {p: {source: {type: probe}}}":                      `"sink" is required`,
	"pipelines: {p: {source: {}}}":                                 "a source needs a `type`, one of: probe",
	"pipelines: {p: {source: {type: probe}, sink: {type: needy}}}": `"url" is required: Where to.`,
	strings.Replace(withSource(), "  p:", "  ../p:", 1):            "c.yaml:4: pipelines.../p: a pipeline's name is",
	"clusters: {a: {brokers: [nowhere]}}":                          "not in the form host:port",
	"clusters: [a]":                                                "want a map",
	"clusters:\n\ta: {}":                                           "c.yaml:2: not valid YAML: found character that cannot start any token; indent with spaces",
	"memory: 1MiB":                                                 "c.yaml:1: memory: the budget must be at least 16MiB",
	"# nothing":                                                    "c.yaml is empty",
	"memory: 1GB\n---\nmemory: 2GB":                                "a config is one YAML document",
	"x-a: &a [*a]":                                                 "an alias contains itself",
	aliasBomb():                                                    "passes the limit of 200000 values",
}

func TestErrorsNameThePlaceAndTheCureButNoSecret(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	for text, want := range faults {
		_, err := parse("c.yaml", []byte(text), "")
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngives %v\nwant  %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range faults {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file:/") || strings.Contains(text, "file:.") {
			return // the fuzzer is not to roam the file system
		}
		if c, err := parse("c.yaml", []byte(text), ""); (c == nil) == (err == nil) {
			t.Fatalf("config %v with error %v", c, err)
		}
	})
}

func TestACommandsSettingsAreNotExpanded(t *testing.T) {
	c, err := NewConnector(connectors.SourceRole, map[string]any{"type": "probe", "token": "${HOME}", "mode": "", "every": time.Minute}, ".")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(&probe{Token: "${HOME}", Every: time.Minute, Count: 7}, c.Settings); diff != "" {
		t.Error(diff)
	}
}

func TestSchedulesRunOnceAcrossAChangeOfClocks(t *testing.T) {
	for _, c := range []struct{ cron, zone, from, want string }{
		{"30 2 * * *", "Europe/Paris", "2026-03-28T12:00:00Z", "03-29 01:30, 03-30 00:30"},
		{"30 2 * * *", "America/New_York", "2026-03-07T12:00:00Z", "03-08 07:30, 03-09 06:30"},
		{"30 1 * * *", "America/New_York", "2026-10-31T12:00:00Z", "11-01 05:30, 11-02 06:30"},
		{"30 * * * *", "America/New_York", "2026-11-01T05:00:00Z", "11-01 05:30, 11-01 06:30"},
		{"0 9 * * MON", "UTC", "2026-01-01T00:00:00Z", "01-05 09:00, 01-12 09:00"},
	} {
		var schedule Schedule
		var zone Zone
		from, err := time.Parse(time.RFC3339, c.from)
		if err := errors.Join(err, schedule.UnmarshalText([]byte(c.cron)), zone.UnmarshalText([]byte(c.zone))); err != nil {
			t.Fatal(err)
		}
		first := schedule.Next(from, zone)
		if got := first.UTC().Format("01-02 15:04, ") + schedule.Next(first, zone).UTC().Format("01-02 15:04"); got != c.want {
			t.Errorf("%s in %s runs at %s UTC, want %s", c.cron, c.zone, got, c.want)
		}
	}
}
