//go:build bench

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"lifeboat/integration/harness"
)

// rateRecords orders, about 100 MB, go through each connector and processor that has no peer.
const rateRecords = 200_000

const (
	orderAvro = `{"type":"record","name":"Order","fields":[
{"name":"order_id","type":"string"},{"name":"customer","type":"string"},{"name":"placed_at","type":"string"},
{"name":"status","type":"string"},{"name":"payment","type":"string"},
{"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
{"name":"sku","type":"string"},{"name":"name","type":"string"},{"name":"quantity","type":"int"},{"name":"price","type":"double"}]}}},
{"name":"address","type":{"type":"map","values":"string"}}]}`
	orderProto = `syntax = "proto3";
message Order {
  message Item { string sku = 1; string name = 2; int32 quantity = 3; double price = 4; }
  message Address { string street = 1; string city = 2; string postcode = 3; string country = 4; }
  string order_id = 1; string customer = 2; string placed_at = 3; string status = 4; string payment = 5;
  repeated Item items = 6; Address address = 7;
}`
)

var (
	orderLines   = harness.Shared(func(t harness.T) string { return writeOrders(t, rateRecords, "", "") })
	orderRecords = harness.Shared(func(t harness.T) string { return writeOrders(t, rateRecords, `{"value":`, "}") })
)

func fromOrders(t harness.T) string { return fmt.Sprintf("{type: file, paths: [%q]}", orderLines(t)) }

func init() {
	for _, c := range []struct{ name, processor string }{
		{"file", ""},
		{"filter", `{type: filter, when: 'value.status != "lost"'}`},
		{"route", `{type: route, topic: '"orders-" + value.status'}`},
		{"set", `{type: set, key: value.customer, fields: {source: topic}}`},
		{"drop", `{type: drop, fields: [payment]}`},
		{"mask", `{type: mask, fields: [address.street]}`},
		{"mask-hashed", `{type: mask, fields: [customer], hash_key: secret}`},
	} {
		rate(c.name, func(t harness.T) sample { return intoFile(t, fromOrders(t), c.processor) })
	}
	schemaRates("avro", "order.avsc", orderAvro)
	schemaRates("protobuf", "order.proto", orderProto)
	rate("generate", func(t harness.T) sample {
		return intoFile(t, fmt.Sprintf("{type: generate, count: %d}", rateRecords), "")
	})
	rate("exec-source", func(t harness.T) sample {
		return intoFile(t, fmt.Sprintf("{type: exec, command: [cat, %q]}", orderRecords(t)), "")
	})
	rate("exec-sink", execSinkRate)
	rate("http-source", httpSourceRate)
	rate("http-sink", httpSinkRate)
}

func rate(name string, run func(harness.T) sample) {
	register(row{name: "rate/" + name, prepare: func(harness.T) (ours, peer contender) {
		return func(t harness.T, _ bool) sample {
			s := run(t)
			s.Note = fmt.Sprintf("%.0f thousand records a second", rateRecords/s.Figure/1000)
			return s
		}, nil
	}})
}

func mustCount(t harness.T, got int64) {
	if got != rateRecords {
		t.Fatalf("%d records arrived, want %d", got, rateRecords)
	}
}

func intoFile(t harness.T, from, processors string) sample {
	path := filepath.Join(harness.TempDir(t), "out")
	s := runPipeline(t, nil, from, processors, fmt.Sprintf("{type: file, path: %q}", path))
	mustCount(t, sumFile(t, path).count)
	return s
}

// schemaRates keep the binary records in a file of the records format, whose base64 is timed too.
func schemaRates(format, name, schema string) {
	encode := func(t harness.T) (s sample, settings, path string) {
		settings, path = fmt.Sprintf("format: %s, schema_file: %q", format, harness.WriteFile(t, name, schema)), filepath.Join(harness.TempDir(t), "out")
		s = runPipeline(t, nil, fromOrders(t), "{type: encode, "+settings+"}", fmt.Sprintf("{type: file, format: records, path: %q}", path))
		mustCount(t, sumFile(t, path).count)
		return s, settings, path
	}
	rate("encode-"+format, func(t harness.T) sample {
		s, _, _ := encode(t)
		return s
	})
	rate("decode-"+format, func(t harness.T) sample {
		_, settings, path := encode(t)
		return intoFile(t, fmt.Sprintf("{type: file, format: records, paths: [%q]}", path), "{type: decode, "+settings+"}")
	})
}

// execSinkRate feeds grep, which passes over records and shows each flush, to sed, which answers it.
func execSinkRate(t harness.T) sample {
	const answer = `grep --line-buffered '^{"type":"flush"' | sed -u s/flush/flushed/`
	return runPipeline(t, nil, fromOrders(t), "", fmt.Sprintf("{type: exec, command: [sh, -c, %q]}", answer))
}

func httpSinkRate(t harness.T) sample {
	var lines atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body := bytes.NewBuffer(make([]byte, 0, req.ContentLength+bytes.MinRead))
		_, _ = io.Copy(body, req.Body) // the count shows a failure
		lines.Add(int64(bytes.Count(body.Bytes(), []byte("\n"))))
	}))
	defer receiver.Close()
	s := runPipeline(t, nil, fromOrders(t), "", fmt.Sprintf("{type: http, url: %q}", receiver.URL))
	mustCount(t, lines.Load())
	return s
}

// httpSourceRate has sixteen senders post a hundred lines at a time. Its time includes the start and the stop.
func httpSourceRate(t harness.T) sample {
	const perRequest, senders = 100, 16
	address, path := harness.FreeAddr(t), filepath.Join(harness.TempDir(t), "out")
	var body strings.Builder
	for _, order := range orders()[:perRequest] {
		fmt.Fprintf(&body, "%s\n", order.Value)
	}
	config := fmt.Sprintf("http: {listen: \"off\"}\npipelines: {p: {source: {type: http, listen: %q, token: sesame}, sink: {type: file, path: %q}}}", address, path)
	p := harness.Spawn(t, lifeboat(t, "run", harness.WriteFile(t, "bench.yaml", config)))
	p.Await(t, "the webhook", func() error { return harness.Listening(address) })
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	var sending errgroup.Group
	sending.SetLimit(senders)
	for range rateRecords / perRequest {
		sending.Go(func() error {
			resp, err := client.Post("http://bench:sesame@"+address, "application/x-ndjson", strings.NewReader(body.String()))
			if err == nil {
				_, err = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
			return err
		})
	}
	harness.Check(t, sending.Wait())
	client.CloseIdleConnections()
	p.Signal(os.Interrupt)
	r := p.Expect(t, 0)
	mustCount(t, sumFile(t, path).count)
	return sample{Figure: r.Wall.Seconds(), CPU: r.CPU, PeakRSS: r.PeakRSS}
}
