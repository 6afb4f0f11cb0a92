//go:build interop

package differential_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	h "lifeboat/integration/harness"
)

// side is one broker, and what a client must remember of it, such as the producer ids it gave out.
type side struct {
	t         *testing.T
	cluster   *h.Cluster
	conn      *h.Conn
	barrier   string
	producers map[string]*producer
	barriers  int
}

func newSide(t *testing.T, c *h.Cluster, e *episode) *side {
	s := &side{t: t, cluster: c, conn: h.Dial(t, c.Addr), producers: map[string]*producer{}}
	c.CreateTopic(t, e.name+"-a", 2)
	c.CreateTopic(t, e.name+"-b", 2, "cleanup.policy=compact", "max.message.bytes=2000")
	s.barrier = c.CreateTopic(t, e.name+"-barrier", 1)
	c.Commit(t, s.barrier, s.barrier, 0, 0) // Kafka makes its coordinators on first use
	c.BeginTransaction(t)
	s.settle()
	return s
}

// settle waits until Kafka, which answers first, has acted on a change to its metadata. It acts on
// changes in order, but shows each before it has acted, so it takes two more to be sure.
func (s *side) settle() {
	for range 2 {
		s.barriers++
		s.cluster.SetConfig(s.t, s.barrier, "retention.bytes", fmt.Sprint(s.barriers))
	}
}

var notYet = regexp.MustCompile(`CONCURRENT_TRANSACTIONS|COORDINATOR_LOAD_IN_PROGRESS|COORDINATOR_NOT_AVAILABLE|NOT_COORDINATOR`)

// ask sends a request and describes the response, again for as long as the answer is "not yet".
func ask[R kmsg.Response](s *side, req kmsg.Request, describe func(R) string) (answer string) {
	h.Eventually(s.t, "a final answer to "+kmsg.NameForKey(req.Key()), func() error {
		resp, err := s.conn.Request(req)
		if err != nil {
			s.conn, answer = h.Dial(s.t, s.cluster.Addr), "hung up"
			return nil
		}
		if answer = describe(resp.(R)); notYet.MatchString(answer) {
			return errors.New(answer)
		}
		return nil
	})
	return answer
}

// asking is a step whose request is the same for both sides.
func asking[R kmsg.Response](what string, req kmsg.Request, describe func(R) string) step {
	return step{title(req, what), func(s *side) string { return ask(s, req, describe) }}
}

// changing is asking for a request that may change metadata.
func changing[R kmsg.Response](what string, req kmsg.Request, describe func(R) string) step {
	return step{title(req, what), func(s *side) string {
		answer := ask(s, req, describe)
		if strings.Contains(answer, "ok") {
			s.settle()
		}
		return answer
	}}
}

func title(req kmsg.Request, what string) string {
	return fmt.Sprintf("%s v%d %s", kmsg.NameForKey(req.Key()), req.GetVersion(), what)
}

func code(c int16) string {
	if c == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(c).Message
}

// each describes the items of a response, in order.
func each[V any](items []V, describe func(V) string) string {
	var words []string
	for _, item := range items {
		words = append(words, describe(item))
	}
	return "[" + strings.Join(words, "; ") + "]"
}
