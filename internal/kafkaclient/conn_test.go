package kafkaclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func TestProduceFramesMatchFranzGos(t *testing.T) {
	var f frame
	rapid.Check(t, func(t *rapid.T) {
		req := &kmsg.ProduceRequest{
			Version: int16(rapid.IntRange(3, 13).Draw(t, "version")), Acks: -1, TimeoutMillis: 30000,
			TransactionID: rapid.Ptr(rapid.String(), true).Draw(t, "transaction"),
		}
		for i := range rapid.IntRange(0, 3).Draw(t, "topics") {
			topic := kmsg.ProduceRequestTopic{Topic: rapid.String().Draw(t, "name"), TopicID: [16]byte{byte(i)}}
			for p := range rapid.Int32Range(0, 3).Draw(t, "partitions") {
				records := bytes.Repeat([]byte{byte(p)}, rapid.IntRange(1, 20000).Draw(t, "size"))
				topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: records})
			}
			req.Topics = append(req.Topics, topic)
		}
		buffers, size := f.encode(req, 9)
		want := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, 9)
		if got := bytes.Join(buffers, nil); !bytes.Equal(got, want) || size != len(want) {
			t.Fatalf("%d bytes, stated as %d, differ from franz-go's %d", len(got), size, len(want))
		}
	})
}

// dialScripted connects to a server that runs serve on its one connection.
func dialScripted(t *testing.T, serve func(net.Conn)) (*Conn, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if socket, err := listener.Accept(); err == nil {
			serve(socket)
			_ = socket.Close()
		}
	}()
	return new(Client).Dial(t.Context(), listener.Addr().String())
}

func nextCorrelation(socket net.Conn) []byte {
	var size uint32
	_ = binary.Read(socket, binary.BigEndian, &size)
	request := make([]byte, max(size, 8))
	_, _ = io.ReadFull(socket, request)
	return request[4:8]
}

func reply(socket net.Conn, correlation []byte, resp kmsg.Response) {
	body := resp.AppendTo(bytes.Clone(correlation))
	_, _ = socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
}

func TestPipelinedCallsAreAnsweredInOrderUntilTheConnectionEnds(t *testing.T) {
	conn, err := dialScripted(t, func(socket net.Conn) {
		reply(socket, nextCorrelation(socket), &kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code})
		reply(socket, nextCorrelation(socket), &kmsg.ApiVersionsResponse{Version: 3, ApiKeys: []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.Heartbeat.Int16(), MaxVersion: 1}}})
		first, second, _ := nextCorrelation(socket), nextCorrelation(socket), nextCorrelation(socket)
		reply(socket, first, &kmsg.HeartbeatResponse{Version: 1, ThrottleMillis: 0})
		reply(socket, second, &kmsg.HeartbeatResponse{Version: 1, ThrottleMillis: 1})
	})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var calls []*Call
	for range 3 {
		calls = append(calls, conn.Send(t.Context(), new(kmsg.HeartbeatRequest)))
	}
	for i, call := range calls[:2] {
		if resp, err := call.Wait(t.Context()); err != nil || resp.(*kmsg.HeartbeatResponse).ThrottleMillis != int32(i) {
			t.Fatalf("call %d: %v, %v", i, resp, err)
		}
	}
	if _, err := calls[2].Wait(t.Context()); !Transient(err) || conn.Err() == nil {
		t.Fatalf("the unanswered call gave %v", err)
	}
}

func TestAServerThatIsNotKafkaIsNamed(t *testing.T) {
	_, err := dialScripted(t, func(socket net.Conn) {
		nextCorrelation(socket)
		_, _ = io.WriteString(socket, "HTTP/1.1 400 Bad Request\r\n\r\n")
	})
	if !errors.Is(err, errNotKafka) || Transient(err) {
		t.Fatal(err)
	}
}
