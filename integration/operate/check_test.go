//go:build interop

package operate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/integration/harness"
)

func TestCheckSaysWhatToChange(t *testing.T) {
	t.Parallel()
	const password = "not-the-real-password"
	secure, nowhere := guarded(t).Secure, harness.FreeAddr(t)
	// The usual cause of a cluster without transactions: one broker with the default of three replicas.
	lone := harness.StartKafka(t, harness.KafkaOptions{Properties: []string{"transaction.state.log.replication.factor=3"}})
	misleading := lone.Proxy(t)
	misleading.SetFilter(func(x *harness.Exchange) bool {
		return x.Key != kmsg.Metadata.Int16() || x.Edit(func(r kmsg.Response) {
			_, err := fmt.Sscanf(nowhere, "127.0.0.1:%d", &r.(*kmsg.MetadataResponse).Brokers[0].Port)
			harness.Check(t, err)
		}) == nil
	})
	file := harness.WriteFile(t, "check.yaml", strings.NewReplacer(
		"$NOWHERE", nowhere, "$SASL", secure.SASL, "$TLS", secure.TLS, "$MUTUAL", secure.MutualTLS, "$CA", secure.CA, "$PASSWORD", password,
		"$LONE", lone.Addr, "$MISLEADING", misleading.Addr, "$GOOD", harness.Source(t).Addr, "$BUNDLED", harness.Bundled(t).Addr,
		"$FREE", harness.FreeAddr(t), "$WEB", newReceiver(t).url,
		"$TOPIC", filled(t, harness.Source(t)), "$ABSENT", harness.S3URL(harness.MinIO(t).Addr, "absent"),
	).Replace(`
clusters:
  good: {brokers: ["$GOOD"]}
  lone: {brokers: ["$LONE"]}
  bundled: {brokers: ["$BUNDLED"]}
  down: {brokers: ["$NOWHERE"]}
  misleading: {brokers: ["$MISLEADING"]}
  password: {brokers: ["$SASL"], tls: {ca_file: "$CA"}, sasl: {mechanism: scram-sha-256, username: backup, password: $PASSWORD}}
  no-sasl: {brokers: ["$SASL"], tls: {ca_file: "$CA"}}
  no-tls: {brokers: ["$TLS"]}
  no-ca: {brokers: ["$TLS"], tls: {}}
  no-certificate: {brokers: ["$MUTUAL"], tls: {ca_file: "$CA"}}
  needless-tls: {brokers: ["$GOOD"], tls: {}}
  needless-sasl: {brokers: ["$GOOD"], sasl: {mechanism: plain, username: backup, password: $PASSWORD}}
  stopped: {embedded: {data: data, listen: "$FREE"}}
  no-data: {embedded: {data: check.yaml/data, listen: "127.0.0.1:0"}}
  no-key: {embedded: {data: data, listen: "127.0.0.1:0", tls: {cert_file: "$CA", key_file: absent.pem}}}
  taken: {embedded: {data: data, listen: "$GOOD"}}
x-orders: &orders {type: kafka, cluster: good, topics: [$TOPIC]}
pipelines:
  into-bundled: {source: *orders, sink: {type: mirror, cluster: bundled}}
  at-least-once: {source: *orders, sink: {type: mirror, cluster: lone, delivery: at_least_once}}
  no-transactions: {source: *orders, sink: {type: mirror, cluster: lone}}
  no-bucket: {source: *orders, sink: {type: backup, url: "$ABSENT"}}
  not-a-folder: {source: *orders, sink: {type: backup, url: check.yaml/repo}}
  no-topic: {source: {type: kafka, cluster: good, topics: ["absent*"]}, sink: {type: backup, url: repo}}
  no-backup: {source: {type: backup, url: empty}, sink: {type: restore, cluster: good}}
  files: {source: {type: file, paths: check.yaml}, sink: {type: file, path: new/out.jsonl}}
  web: {source: {type: http, listen: "$GOOD", token: $PASSWORD}, sink: {type: http, url: "$WEB"}}
  programs: {source: {type: exec, command: [sh]}, sink: {type: exec, command: [sh]}}
  no-folder: {source: *orders, sink: {type: file, path: check.yaml/out}}
  no-receiver: {source: *orders, sink: {type: http, url: "http://$NOWHERE/$PASSWORD"}}
  no-program: {source: *orders, sink: {type: exec, command: [./check.yaml]}}
`))
	want := map[string]string{
		"down": "nothing listens there", "misleading": "advertised.listeners", "password": "correct the credentials", "no-sasl": "add `sasl`",
		"no-tls": "add `tls: {}`", "no-ca": "tls.ca_file", "no-certificate": "tls.cert_file", "needless-tls": "remove `tls`", "needless-sasl": "remove `sasl`",
		"no-transactions": "does not offer transactions", "no-bucket": "the place to exist", "not-a-folder": "not a directory", "no-topic": "absent*", "no-backup": "empty",
		"no-data": "cannot write", "no-key": "absent.pem", "taken": "address is in use", "no-folder": "cannot write", "no-receiver": "refused", "no-program": "permission denied",
	}
	said := harness.RunExit(t, 1, "check", "--connect", "--json", file)
	var results []struct {
		Name     string
		Problems []string
	}
	harness.Check(t, json.Unmarshal([]byte(said.Stdout), &results))
	for _, r := range results {
		if got := strings.Join(r.Problems, "\n"); !strings.Contains(got, want[r.Name]) || want[r.Name] == "" && got != "" {
			t.Errorf("%s: the problems are %q, want %q", r.Name, got, want[r.Name])
		}
	}
	if len(results) != 29 || strings.Contains(said.Output(), password) {
		t.Errorf("the check said:\n%s", said.Output())
	}
}
