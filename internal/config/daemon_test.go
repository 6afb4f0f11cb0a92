package config

import (
	"strings"
	"testing"
	"time"

	"lifeboat/connectors"
)

type clusterSettings struct {
	Cluster  string   `yaml:"cluster" ref:"cluster"`
	Topics   []string `yaml:"topics"`
	Password string   `yaml:"password" secret:"true"`
}

func init() {
	connectors.RegisterSource(connectors.Info{Name: "reader"}, func(clusterSettings, *connectors.Env) (connectors.Source, error) { return nil, nil })
	connectors.RegisterSink(connectors.Info{Name: "writer"}, func(clusterSettings, *connectors.Env) (connectors.Sink, error) { return nil, nil })
}

const twoPipelines = `
clusters:
  one: {brokers: [a:1]}
  two: {brokers: [b:1]}
pipelines:
  first: {source: {type: reader, cluster: one, topics: [x], password: old}, sink: {type: writer}, schedule: "0 2 * * *"}
  second: {source: {type: reader, cluster: two}, sink: {type: writer}}
`

func edited(t *testing.T, old, next string) *Config {
	t.Helper()
	c, err := parse("c.yaml", []byte(strings.Replace(twoPipelines, old, next, 1)), "")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestWhatCountsAsAChange(t *testing.T) {
	before := edited(t, "", "")
	for _, c := range []struct {
		old, next             string
		same, sameFingerprint bool
	}{
		{"[x]", "['x']", true, true},
		{"b:1", "b:2", true, true},
		{"a:1", "a:2", false, true},
		{"[a:1]", "[a:1], tls: {}", false, true},
		{"old", "new", false, true},
		{"[x]", "[x, y]", false, false},
		{"0 2", "0 3", false, false},
		{"schedule", "timezone: Europe/Paris, schedule", false, false},
	} {
		after := edited(t, c.old, c.next)
		same, sameFingerprint := after.SamePipeline(before, "first"), after.Pipelines["first"].Fingerprint() == before.Pipelines["first"].Fingerprint()
		if same != c.same || sameFingerprint != c.sameFingerprint {
			t.Errorf("%s to %s: the same pipeline is %t, and the same fingerprint %t", c.old, c.next, same, sameFingerprint)
		}
	}
}

func TestDaemonSettingsThatAreRefused(t *testing.T) {
	const pipeline = "pipelines: {a: {source: {type: reader}, sink: {type: writer}, "
	for text, want := range map[string]string{
		"http: {listen: ':9480'}":                               "needs a `token`",
		"http: {listen: 'example.com:9480'}":                    "needs a `token`",
		"http: {listen: 9480}":                                  "want host:port",
		"http: {token: hunter2}":                                "16 or more",
		"http: {cert_file: a.pem}":                              "both cert_file and key_file",
		"webhook: {url: 'hooks.example/hunter2'}":               "want an http",
		`webhook: {url: 'http://a', headers: {A: "hunter2\n"}}`: "spans lines",
		pipeline + "shards: 1}}":                                "name one as `coordinator`",
		pipeline + "shards: 2}}":                                "only a kafka source",
		pipeline + "shards: 999}}":                              "want 1 to 256",
		twoPipelines + "  third: {source: {type: reader}, sink: {type: writer}, shards: 1, after: [first]}": "give it `shards` too",
	} {
		if _, err := parse("c.yaml", []byte(text), ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: the error is %v, want %q and no secret", text, err, want)
		}
	}
}

func TestLatestIsTheLastScheduledTime(t *testing.T) {
	now := time.Date(2027, 3, 10, 1, 7, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"0 2 * * *": "2027-03-09 02:00", "7 1 * * *": "2027-03-10 01:07", "*/5 * * * *": "2027-03-10 01:05",
		"0 0 29 2 *": "2024-02-29 00:00", "@every 15m": "2027-03-10 01:00",
	} {
		var s Schedule
		if err := s.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if got := s.Latest(now, Zone{}).Format("2006-01-02 15:04"); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestTheDefaultObjectiveLeavesTimeForTheNextRun(t *testing.T) {
	c, point := edited(t, "", ""), time.Date(2027, 3, 10, 2, 0, 0, 0, time.UTC)
	if first, second := c.Objective("first", point), c.Objective("second", point); first != 30*time.Hour || second != 5*time.Minute {
		t.Errorf("the objectives are %s and %s", first, second)
	}
}
