package peer

import (
	"context"
	"log/slog"
	"net"
	"testing"
)

func TestARoutedCallGoesRoundALinkThatIsDown(t *testing.T) {
	const whoAnswers = Routed[string, int32]("who answers")
	silent, err := net.Listen("tcp", "127.0.0.1:0") // takes connections and never speaks
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for name, deadEnd := range map[string]string{"refusing": "", "silent": silent.Addr().String()} {
		var nodes [3]*Network
		for id := range int32(len(nodes)) {
			address := func(to int32) string {
				if id == 0 && to == 2 {
					return deadEnd
				}
				return nodes[to].listener.Addr().String()
			}
			config := Config{Node: id, Listen: "127.0.0.1:0", Address: address, Cluster: func() string { return "" }, Logger: slog.New(slog.DiscardHandler)}
			if nodes[id], err = Listen(config); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = nodes[id].Close() })
			whoAnswers.Handle(nodes[id], func(context.Context, string) int32 { return id })
		}
		if got, err := whoAnswers.Call(t.Context(), nodes[0], 2, []int32{1}, "?"); got != 2 || err != nil {
			t.Errorf("round a %s link: node %d answered: %v", name, got, err)
		}
		if _, err := whoAnswers.Call(t.Context(), nodes[1], 0, nil, "?"); err != nil {
			t.Errorf("without a detour: %v", err)
		}
	}
}
