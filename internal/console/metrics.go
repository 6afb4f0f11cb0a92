package console

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"lifeboat/internal/engine"
)

// mostGroups bounds the only label whose values do not come from the config.
const mostGroups = 200

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

type collector struct{ *Server }

// Describe is empty, which makes this an unchecked collector: its series follow the config.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	overview, m := c.Daemon.Overview(), meter{out: out, prefix: "lifeboat_"}
	m.with("", "version", c.Version).put("build_info", "Always 1, with the version as a label.", 1)
	m.put("config_last_reload_successful", "0 if the config file was refused at the last reload.", truth(overview.ReloadError == ""))
	m.put("memory_budget_bytes", "The budget for record data.", float64(overview.Config.Memory))
	m.put("memory_used_bytes", "The part of the budget that is in use.", float64(overview.MemoryUsed))
	drills := c.drills(overview)
	for _, health := range overview.Pipelines { // of this worker's shards, so that the workers' series add up
		p := describe(overview.Config, health, drills[health.Name], time.Now())
		putPipeline(m.with("pipeline_", "pipeline", p.Name), &p)
	}
	for name := range overview.Config.Clusters {
		putGroups(m.with("", "cluster", name), c.groups.peek(name, time.Time{}))
	}
	for name, b := range c.Daemon.Brokers() {
		putBroker(m.with("broker_", "cluster", name), b.Stats())
	}
}

func putPipeline(m meter, p *Pipeline) {
	m.with("", "source", p.Source.Type).with("", "sink", p.Sink.Type).put("info", "Always 1, with the types of source and sink as labels.", 1)
	for _, state := range engine.States {
		m.with("", "state", string(state)).put("state", "1 for the state that the pipeline is in.", truth(p.State == state))
	}
	m.put("records_total", "Records handed to the sink.", float64(p.Records))
	m.put("bytes_total", "Bytes of record batches handed to the sink.", float64(p.Bytes))
	m.put("errors_total", "Failed attempts and runs.", float64(p.Errors))
	m.put("gaps_total", "Times that data was found missing at the source.", float64(p.Gaps))
	m.put("last_gap_timestamp_seconds", "When data was last found missing at the source, or 0.", unix(p.LastGap))
	m.put("last_success_timestamp_seconds", "The end of the last good run, or a continuous pipeline's last good flush, or 0.", unix(p.LastSuccess))
	m.put("partitions", "Partitions being followed.", float64(p.Partitions))
	m.put("held_back_partitions", "Partitions that are stuck or stopped while the others go on.", float64(p.HeldBack))
	if elsewhere := p.Shards != nil && len(p.Shards.Here) == 0 && p.State != engine.Failing && p.State != engine.Starting; p.Protects && !elsewhere {
		age := math.Inf(1)
		if p.Loss != nil {
			age = *p.Loss
		}
		m.put("recovery_point_age_seconds", "How much of the source's latest data would be lost now; +Inf without a recovery point.", age)
		m.put("recovery_objective_seconds", "The most that the recovery point's age should be.", p.Objective)
	}
	if p.Lag != nil {
		m.put("lag_offsets", "Offsets at the source that are not yet durable at the sink.", float64(*p.Lag))
	}
	if !p.NextRun.IsZero() {
		m.put("next_run_timestamp_seconds", "When the next run is due.", unix(p.NextRun))
	}
	if p.Drill != nil {
		m.put("last_drill_timestamp_seconds", "When the backup's last drill began.", unix(p.Drill.Time))
		m.put("last_drill_passed", "1 if the backup's last drill passed.", truth(p.Drill.Passed))
	}
	if p.Shards != nil {
		m.put("shards", "The shards that the pipeline is cut into.", float64(p.Shards.Count))
		m.put("owned_shards", "The shards that this worker has.", float64(len(p.Shards.Here)))
	}
}

func putGroups(m meter, seen entry[[]Group]) {
	if seen.at.IsZero() {
		return
	}
	if m.put("cluster_up", "1 if the cluster answered when last asked about its groups.", truth(seen.err == nil)); seen.err != nil {
		return
	}
	m.put("cluster_groups", "Consumer groups in the cluster, of which only the 200 with the most lag have series.", float64(len(seen.value)))
	for _, g := range seen.value[:min(len(seen.value), mostGroups)] {
		m := m.with("group_", "group", g.Name)
		m.put("lag_offsets", "Offsets that the group has yet to read.", float64(g.Lag))
		m.put("still_seconds", "The longest that one of the group's commits has not moved with records waiting.", g.Still)
		m.put("active", "1 if the group has members.", truth(g.State != "Empty" && g.State != "Dead"))
	}
}

// A meter sends samples under a name prefix and some labels.
type meter struct {
	out            chan<- prometheus.Metric
	prefix         string
	labels, values []string
}

// with adds to the prefix, and adds a label. A value that could not be shown as it is gets Go's quoting.
func (m meter) with(prefix, label, value string) meter {
	if quoted := strconv.Quote(value); quoted[1:len(quoted)-1] != value {
		value = quoted
	}
	n := len(m.labels)
	return meter{m.out, m.prefix + prefix, append(m.labels[:n:n], label), append(m.values[:n:n], value)}
}

func (m meter) put(name, help string, value float64) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc(m.prefix+name, help, m.labels, nil), kind, value, m.values...)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func unix(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}
