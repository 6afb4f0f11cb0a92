//go:build interop

package endurance_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	h "lifeboat/integration/harness"
)

// The steady daemon and the broker live through the whole run, so that their leaks add up.
// Kafka, the standby and the other daemon are killed.
const (
	clusters = `
http: {listen: "${HTTP}"}
clusters:
  kafka: {brokers: ["${KAFKA}"]}
  broker: {brokers: ["${BROKER}"]}
  standby: {brokers: ["${STANDBY}"]}
pipelines:`
	steadyPipelines = `
  by-offset:
    source: {type: kafka, cluster: kafka, topics: [orders]}
    sink: {type: mirror, cluster: broker}
  by-transaction:
    source: {type: kafka, cluster: broker, topics: [events]}
    sink: {type: mirror, cluster: kafka}
  to-bucket:
    source: {type: kafka, cluster: kafka, topics: [orders]}
    sink: {type: backup, url: "${ORDERS_BUCKET}", interval: "${INTERVAL}", keep: {last: 5, grace: 5s}}
  to-folder:
    source: {type: kafka, cluster: broker, topics: [events]}
    sink: {type: backup, url: "${EVENTS_FOLDER}", interval: "${INTERVAL}", keep: {last: 5, grace: 5s}}
  to-file:
    source: {type: kafka, cluster: kafka, topics: [orders]}
    processors: [{type: filter, when: value.paid}]
    sink: {type: file, path: "${PAID_FILE}"}
`
	victimPipelines = `
  second-by-offset:
    source: {type: kafka, cluster: kafka, topics: [orders]}
    sink: {type: mirror, cluster: standby}
  second-by-transaction:
    source: {type: kafka, cluster: broker, topics: [events]}
    sink: {type: mirror, cluster: kafka, prefix: second.}
  second-to-bucket:
    source: {type: kafka, cluster: broker, topics: [events]}
    sink: {type: backup, url: "${EVENTS_BUCKET}", interval: "${INTERVAL}", keep: {last: 5, grace: 5s}}
  to-topic:
    source: {type: kafka, cluster: broker, topics: [events]}
    processors: [{type: filter, when: value.paid}]
    sink: {type: kafka, cluster: kafka, topic: paid}
`
)

type world struct {
	t                                        *testing.T
	kafka, broker, standby                   *h.Cluster
	store                                    *h.S3
	kafkaLink, brokerLink, storeLink         *h.Proxy
	ordersBucket, eventsBucket, eventsFolder *h.Store
	paidFile, brokerHTTP, brokerTemp         string
	steady, victim                           *daemon
}

func newWorld(t *testing.T, backupInterval time.Duration) *world {
	w := &world{
		t: t, kafka: h.StartKafka(t, h.KafkaOptions{}), standby: h.StartBundled(t), store: h.StartMinIO(t),
		paidFile: filepath.Join(h.TempDir(t), "paid.jsonl"), brokerHTTP: h.FreeAddr(t), brokerTemp: h.TempDir(t),
	}
	node := h.BundledNode(t, h.FreeAddr(t), "--http", w.brokerHTTP)
	command := node.Command
	node.Command = func() *exec.Cmd { return withEnv(command(), "TMPDIR="+w.brokerTemp) }
	w.broker = h.StartCluster(t, true, node)
	w.kafka.CreateTopic(t, "orders", partitions)
	w.broker.CreateTopic(t, "events", partitions)
	w.kafkaLink, w.brokerLink, w.storeLink = w.kafka.Proxy(t), w.broker.Proxy(t), h.NewProxy(t, w.store.Addr)
	w.ordersBucket, w.eventsBucket, w.eventsFolder = w.store.NewBucket(t), w.store.NewBucket(t), h.NewFolder(t)
	settings := strings.NewReplacer(
		"${KAFKA}", w.kafkaLink.Addr, "${BROKER}", w.brokerLink.Addr, "${STANDBY}", w.standby.Addr,
		"${ORDERS_BUCKET}", h.S3URL(w.storeLink.Addr, w.ordersBucket.Name), "${EVENTS_BUCKET}", h.S3URL(w.storeLink.Addr, w.eventsBucket.Name),
		"${EVENTS_FOLDER}", w.eventsFolder.URL, "${PAID_FILE}", w.paidFile, "${INTERVAL}", backupInterval.String())
	w.steady = startDaemon(t, settings.Replace(clusters+steadyPipelines))
	w.victim = startDaemon(t, settings.Replace(clusters+victimPipelines))
	return w
}

func withEnv(cmd *exec.Cmd, env ...string) *exec.Cmd {
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

type daemon struct {
	*h.Process
	config, http, temp string
}

func startDaemon(t *testing.T, config string) *daemon {
	d := &daemon{config: h.WriteFile(t, "lifeboat.yaml", config), http: h.FreeAddr(t), temp: h.TempDir(t)}
	d.start(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s said:\n%s", d, d.Output())
		}
	})
	return d
}

func (d *daemon) start(t *testing.T) {
	d.Process = h.Spawn(t, withEnv(h.Command(t, "run", d.config), "HTTP="+d.http, "TMPDIR="+d.temp))
}

// awaitCopies waits until every pipeline claims to have saved all that its source held at a time.
func (d *daemon) awaitCopies(t *testing.T, since time.Time) {
	t.Helper()
	d.Await(t, "the recovery points", func() error {
		body, err := get(d.http, "/api/v1/status")
		if err != nil {
			return err
		}
		var status struct {
			Pipelines []struct {
				Name, State   string
				RecoveryPoint time.Time `json:"recovery_point"`
			}
		}
		if err := json.Unmarshal([]byte(body), &status); err != nil || len(status.Pipelines) == 0 {
			return fmt.Errorf("the status is %s", body)
		}
		for _, p := range status.Pipelines {
			if !p.RecoveryPoint.After(since) {
				return fmt.Errorf("%s is %s, at %s", p.Name, p.State, p.RecoveryPoint)
			}
		}
		return nil
	})
}
