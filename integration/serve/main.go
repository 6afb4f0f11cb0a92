// Command serve starts Apache Kafka or MinIO on loopback for trying things by hand, prints where,
// and removes it again on Ctrl-C or when its time is up.
//
//	go run ./integration/serve [-nodes 3] [-secure] [-cases] kafka [name=value...]
//	go run ./integration/serve minio
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"lifeboat/integration/cases"
	"lifeboat/integration/harness"
)

var (
	nodes  = flag.Int("nodes", 1, "nodes of Kafka")
	secure = flag.Bool("secure", false, "add TLS, mutual TLS and SASL listeners")
	filled = flag.Bool("cases", false, "start the tests' source cluster, with the awkward topics "+cases.Pattern)
	limit  = flag.Duration("for", time.Hour, "stop after this long")
)

type server struct{}

func main() {
	flag.Parse()
	harness.Main(server{})
}

func (server) Run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	t := new(harness.Script)
	defer t.Close()
	switch {
	case flag.Arg(0) == "minio":
		fmt.Printf("export %s\n%s\n", strings.Join(harness.S3Env, " "), harness.StartMinIO(t).NewBucket(t).URL)
	case flag.Arg(0) != "kafka":
		t.Logf("usage: serve [flags] kafka [name=value...] | minio")
		flag.PrintDefaults()
		return 2
	case *filled:
		cases.Records(t)
		fmt.Println(harness.Source(t).Addr)
	default:
		c := harness.StartKafka(t, harness.KafkaOptions{Nodes: *nodes, Secure: *secure, Properties: flag.Args()[1:]})
		fmt.Println(c.Addr)
		if *secure {
			fmt.Printf("%+v\nuser %s, password %s\n", *c.Secure, harness.User, harness.Password)
		}
	}
	select {
	case <-ctx.Done():
	case <-time.After(*limit):
	}
	return 0
}
