package broker

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"lifeboat/broker/disk"
	"lifeboat/broker/shape"
	"lifeboat/internal/standby"
)

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)[4:]
}

// fill gives a request plausible content, so that it gets past the handler's first checks.
func fill(v reflect.Value, random *rand.Rand) {
	switch kind := v.Kind(); {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[[]byte]():
		v.SetBytes(batchOf("value"))
	case kind == reflect.String:
		v.SetString([]string{"t", "t", "t", "", "1", "retention.ms", "User:a"}[random.IntN(7)])
	case kind == reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case v.CanInt():
		v.SetInt([]int64{0, 0, 0, 1, 2, -1, -1, -2, 10_000, 1<<31 - 1, -1 << 31, 1<<63 - 1}[random.IntN(12)])
	case kind == reflect.Pointer && random.IntN(3) > 0:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), random)
	case kind == reflect.Slice && random.IntN(5) > 0:
		n := 1 + random.IntN(2)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(v.Index(i), random)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), random)
		}
	}
}

func sampleFrames(random *rand.Rand, each int) (frames [][]byte) {
	for key := range int16(20_000) {
		a, known := apis[key]
		for i := 0; known && i < each; i++ {
			request := a.newRequest()
			fill(reflect.ValueOf(request).Elem(), random)
			request.SetVersion(a.min + int16(random.IntN(int(a.max-a.min+1))))
			frames = append(frames, frameOf(request))
		}
	}
	return frames
}

// sink is a connection that swallows replies.
type sink struct{ net.Conn }

func (sink) Write(p []byte) (int, error)      { return len(p), nil }
func (sink) SetWriteDeadline(time.Time) error { return nil }
func (sink) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }

// frameTarget returns a function that hands frames to a broker's handlers, with
// nothing to catch a panic. The broker is told to stop, so that no request waits.
func frameTarget(tb testing.TB) func(testing.TB, []byte) {
	config := testConfig(&logBuffer{}, "max.partitions", "50")
	config.Fsync, config.Users, config.Admins = new(false), []User{{"a", "b"}}, []string{"a"}
	b := must(start(config, disk.NewMemory(), nil))
	tb.Cleanup(func() { _ = b.Close() })
	b.cancel()
	return func(tb testing.TB, frame []byte) {
		s := &session{Broker: b, socket: sink{}, conn: sink{}, loggedIn: true, isAdmin: true}
		s.autoCreate([]kmsg.MetadataRequestTopic{{Topic: new("t")}})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_ = s.dispatch(frame, func() {})
		runtime.ReadMemStats(&after)
		// One batch may inflate to 128 MiB, in growing buffers.
		limit := uint64(4<<20 + 500*len(frame))
		if len(frame) > 1 && frame[1] == 0 {
			limit += 512 << 20
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > limit {
			tb.Fatalf("a frame of %d bytes made the broker allocate %d", len(frame), used)
		}
	}
}

func TestOddAndMangledRequests(t *testing.T) {
	random, target := rand.New(rand.NewPCG(3, 4)), frameTarget(t)
	frames := sampleFrames(random, 40)
	random.Shuffle(len(frames), func(i, j int) { frames[i], frames[j] = frames[j], frames[i] })
	for _, frame := range frames {
		target(t, frame)
		frame[4+random.IntN(len(frame)-4)] = byte(random.Uint32())
		target(t, frame[:len(frame)-random.IntN(2)])
	}
}

func FuzzRequestFrames(f *testing.F) {
	for _, frame := range sampleFrames(rand.New(rand.NewPCG(1, 2)), 2) {
		f.Add(frame)
	}
	target := frameTarget(f)
	f.Fuzz(func(t *testing.T, frame []byte) { target(t, frame) })
}

func dial(t *testing.T, f *fixture) net.Conn {
	conn := must(net.Dial("tcp", f.Addr()))
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return conn
}

func wantHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stays open")
	}
}

func TestOversizedRequestsAreRefusedUnread(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	for size, key := range map[uint32]kmsg.Key{101 << 20: kmsg.Produce, 17 << 20: kmsg.Metadata, 1 << 31: kmsg.Produce, 0: kmsg.Produce} {
		conn := dial(t, f)
		must(conn.Write(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, size), uint16(key))))
		wantHangUp(t, conn)
	}
	equal(t, "refusals logged", strings.Count(f.logs.String(), "outside the limit"), 4)
}

// A shape must end exactly where kmsg's encoding does, whatever the content.
func TestEveryRequestFitsItsShape(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for key, a := range apis {
		for version := a.min; version <= a.max && key != standby.Key; version++ {
			for range 20 {
				request := a.newRequest()
				fill(reflect.ValueOf(request).Elem(), random)
				request.SetVersion(version)
				body, layout := request.AppendTo(nil), a.shapes[version]()
				if err := layout.Check(body); err != nil || len(body) > 0 && layout.Check(body[:len(body)-1]) == nil {
					t.Fatalf("version %d of %s does not fit its shape: %v", version, kmsg.NameForKey(key), err)
				}
			}
		}
	}
}

func TestRequestsThatWouldSwellAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	s := &session{Broker: inMemory(t, disk.NewMemory()).Broker, loggedIn: true}
	many := produceRequest("t", 0, nil)
	many.Version, many.Topics[0].Partitions = 9, make([]kmsg.ProduceRequestTopicPartition, shape.MaxItems)
	falseCount := binary.BigEndian.AppendUint32(frameOf(&kmsg.CreateTopicsRequest{})[:10], 200_000)
	for want, frame := range map[string][]byte{
		"more than 250000":     frameOf(many),
		"topics, partitions":   frameOf(&kmsg.DeleteGroupsRequest{Version: 2, Groups: make([]string, 2<<20)}),
		"a string of more":     frameOf(&kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{strings.Repeat("g", 1<<15)}}),
		"ends before its last": append(falseCount, make([]byte, 200_000)...),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := s.dispatch(frame, func() {})
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), want) || used > 1<<20 {
			t.Errorf("want %q, got %v after allocating %d bytes", want, err, used)
		}
	}
}

func TestRepeatingAPartitionDoesNotMultiplyItsCommit(t *testing.T) {
	f := inMemory(t, disk.NewMemory())
	asked := kmsg.OffsetFetchRequestTopic{Topic: "t", Partitions: make([]int32, 1000)}
	response := ask[*kmsg.OffsetFetchResponse](f, &kmsg.OffsetFetchRequest{Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{asked, asked}}, 7)
	equal(t, "partitions answered", len(response.Topics[0].Partitions)+len(response.Topics[1].Partitions), 1)
}

func TestConnectionsAboveTheLimitAreTurnedAway(t *testing.T) {
	f := inMemory(t, disk.NewMemory(), "max.connections", "1")
	wantHangUp(t, dial(t, f))
	f.create("t", 1)
}

func TestRequestsShareABudget(t *testing.T) {
	f := inMemory(t, disk.NewMemory(), "queued.max.request.bytes", "1048576")
	f.create("t", 1)
	slow := dial(t, f)
	must(slow.Write([]byte{0, 16, 0, 0, 0, 0})) // announces 1 MiB and stalls
	eventually(t, "the budget is taken", func() bool {
		free := f.frames.budget.TryAcquire(1)
		if free {
			f.frames.budget.Release(1)
		}
		return !free
	})
	call := attach(t, f.Broker, nil).conn.Send(t.Context(), &kmsg.DeleteGroupsRequest{Groups: []string{strings.Repeat("g", 20<<10)}})
	f.put("t", 0, batchOf("small requests still pass"))
	select {
	case <-call.Done():
		t.Fatal("a large request was read beyond the budget")
	default:
	}
	check(t, slow.Close())
	must(call.Wait(t.Context()))
}

func TestATooNewAPIVersionsGetsAVersion0Answer(t *testing.T) {
	conn := dial(t, inMemory(t, disk.NewMemory()))
	must(conn.Write([]byte{0, 0, 0, 10, 0, 18, 0, 99, 0, 0, 0, 1, 0, 0}))
	reply := make([]byte, 20)
	must(io.ReadFull(conn, reply))
	var response kmsg.ApiVersionsResponse
	check(t, response.ReadFrom(reply[8:]))
	wantCode(t, "error", response.ErrorCode, kerr.UnsupportedVersion)
	equal(t, "the version to use", response.ApiKeys[0].MaxVersion, apis[18].max)
}
