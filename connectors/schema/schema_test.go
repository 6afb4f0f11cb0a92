package schema

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"lifeboat/connectors"
	"lifeboat/internal/config"
)

func build(t *testing.T, settings map[string]any) connectors.Processor {
	t.Helper()
	c, err := config.NewConnector(connectors.ProcessorRole, settings, ".")
	if err != nil {
		t.Fatal(err)
	}
	p, err := c.Build(nil)
	if err != nil {
		t.Fatal(err)
	}
	return p.(connectors.Processor)
}

func apply(t *testing.T, p connectors.Processor, value []byte) ([]byte, error) {
	r := &connectors.Record{Topic: "orders", Record: connectors.Message{Value: value}}
	_, err := p.Process(t.Context(), r)
	return r.Value, err
}

func mustAvro(t testing.TB, text string) codec {
	t.Helper()
	c, err := compileAvro(source{text: text}, false)
	if err != nil {
		t.Fatal(err)
	}
	return c.(codec)
}

const (
	money = `{"type":"bytes","logicalType":"decimal","precision":30,"scale":2}`
	list  = `{"type":"record","name":"n.List","fields":[{"name":"v","type":"int","default":7},{"name":"next","type":["null","List"]}]}`
)

func TestAvroBothWays(t *testing.T) {
	for _, c := range []struct{ schema, text, data, back string }{
		// The first three are worked examples in Avro's specification.
		{`{"type":"record","name":"test","fields":[{"name":"a","type":"long"},{"name":"b","type":"string"}]}`, `{"a":27,"b":"foo"}`, "3606666f6f", ""},
		{`{"type":"array","items":"long"}`, `[3,27]`, "04063600", ""},
		{`["null","string"]`, `"a"`, "020261", ""},
		{`"long"`, `-9223372036854775808`, "ffffffffffffffffff01", ""},
		{`"int"`, `1.0e2`, "c801", "100"},
		{`"boolean"`, `true`, "01", ""},
		{`"float"`, `0.1`, "cdcccc3d", ""},
		{`"double"`, `"-Infinity"`, "000000000000f0ff", ""},
		{`"bytes"`, `"AP8="`, "0400ff", ""},
		{money, `-1.28`, "0280", ""},
		{money, `"1.28"`, "040080", "1.28"},
		{money, `0.05`, "0205", ""},
		{money, `1234567890123456789012345678.90`, "1a018ee90ff6c373e0ee4e3f0ad2", ""},
		{`{"type":"fixed","name":"f","size":4,"logicalType":"decimal","precision":8,"scale":1}`, `-0.1`, "ffffffff", ""},
		{`{"type":"long","logicalType":"timestamp-millis"}`, `"1970-01-01T01:00:00.001+01:00"`, "02", "1"},
		{`{"type":"map","values":{"type":"enum","name":"e","symbols":["A","B"]}}`, `{"k":"B"}`, "02026b0200", ""},
		{`["null","int","long"]`, `{"long":1}`, "0402", ""},
		{`["null","int","string"]`, `"a"`, "040261", `{"string":"a"}`},
		{list, `{"next":null,"v":2}`, "0400", `{"v":2,"next":null}`},
		{list, `{"next":{"v":1}}`, "0e020200", `{"v":7,"next":{"v":1,"next":null}}`},
	} {
		codec := mustAvro(t, c.schema)
		data, err := codec.fromJSON(nil, []byte(c.text))
		if err != nil || hex.EncodeToString(data) != c.data {
			t.Errorf("%s as %s is %x, %v; want %s", c.text, c.schema, data, err, c.data)
		}
		if c.back == "" {
			c.back = c.text
		}
		if text, err := codec.toJSON(data); err != nil || string(text) != c.back {
			t.Errorf("%x as %s is %s, %v; want %s", data, c.schema, text, err, c.back)
		}
	}
}

func TestAvroRefusesWhatItWouldChange(t *testing.T) {
	for _, c := range []struct{ schema, text, want string }{
		{money, `1.005`, "2 of them after the point"},
		{money, `1e999999999`, "up to 30 digits"},
		{`"int"`, `2147483648`, "want int"},
		{`"long"`, `1.5`, "want long"},
		{list, `{"v":1,"extra":2}`, `no field "extra"`},
		{list, `{"v":1,"v":2}`, `field "v" twice`},
		{list, `{"v":1} x`, "invalid JSON"},
		{list, `{"next":{"v":"x"}}`, "next: v: want int"},
		{`{"type":"record","name":"r","fields":[{"name":"a","type":"int"}]}`, `{}`, "a: it is missing"},
	} {
		if _, err := mustAvro(t, c.schema).fromJSON(nil, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s as %s gives %v", c.text, c.schema, err)
		}
	}
	for schema, data := range map[string]string{`{"type":"array","items":"null"}`: "feffffffffffffff7f", list: strings.Repeat("0202", 5000), `"int"`: "0202"} {
		raw, _ := hex.DecodeString(data)
		if _, err := mustAvro(t, schema).toJSON(raw); err == nil {
			t.Errorf("%.40s as %s is accepted", data, schema)
		}
	}
}

func FuzzAvro(f *testing.F) {
	codec := mustAvro(f, `{"type":"array","items":["null","string","double",`+money+`,`+list+`,{"type":"map","values":"boolean"}]}`)
	f.Add([]byte("\x04\x02\x02a\x08\x02\x00\x00"))
	f.Add([]byte(`[1.5,{"v":1},{"a":true}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if encoded, err := codec.fromJSON(nil, data); err == nil {
			data = encoded
		}
		text, err := codec.toJSON(data)
		if err != nil {
			return
		}
		again, err := codec.fromJSON(nil, text)
		if err != nil && strings.Contains(err.Error(), "digits") { // more than the decimal's precision was read
			return
		}
		if back, _ := codec.toJSON(again); err != nil || !json.Valid(text) || !bytes.Equal(back, text) {
			t.Fatalf("%x is %s, which comes back as %s, %v", data, text, back, err)
		}
	})
}

const shop = `syntax = "proto3"; package shop;
import "google/protobuf/timestamp.proto"; import "common.proto";
message Ping {}
message Order { message Line { uint64 sku_id = 1; bytes tag = 2; Money price = 3; google.protobuf.Timestamp at = 4; int32 count = 5; } }`

const common = `syntax = "proto3"; package shop; message Money { int64 cents = 1; }`

const line = `{"sku_id":"18446744073709551615","tag":"AP8=","price":{"cents":"-1"},"at":"2026-03-01T00:00:00Z","count":0}`

func TestProtobufFromAFile(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"shop.proto": "\uFEFF" + shop, "common.proto": common} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	settings := map[string]any{"type": "encode", "format": "protobuf", "schema_file": filepath.Join(dir, "shop.proto")}
	if _, err := config.NewConnector(connectors.ProcessorRole, settings, "."); err == nil || !strings.Contains(err.Error(), "shop.Ping, shop.Order, shop.Order.Line") {
		t.Errorf("without message the error is %v", err)
	}
	settings["message"] = "Line"
	data, err := apply(t, build(t, settings), []byte(line))
	settings["type"] = "decode"
	if back, _ := apply(t, build(t, settings), data); err != nil || string(back) != line {
		t.Errorf("it comes back as %s, %v", back, err)
	}
	if _, err := apply(t, build(t, settings), []byte("\x1a\x02\x10\x01")); err == nil || !strings.Contains(err.Error(), "fields that the schema lacks") {
		t.Errorf("an unknown field gives %v", err)
	}
	if tombstone, err := apply(t, build(t, settings), nil); tombstone != nil || err != nil {
		t.Errorf("a tombstone becomes %q, %v", tombstone, err)
	}
}

func TestARegistryWithReferences(t *testing.T) {
	registry := srfake.New(srfake.WithAuth("Bearer sesame"))
	defer registry.Close()
	registry.SeedSchema("common", 1, 1, sr.Schema{Type: sr.TypeProtobuf, Schema: common})
	registry.SeedSchema("orders-value", 1, 258, sr.Schema{Type: sr.TypeProtobuf, Schema: shop, References: []sr.SchemaReference{{Name: "common.proto", Subject: "common", Version: 1}}})
	reach := map[string]any{"url": registry.URL(), "token": "sesame"}
	data, err := apply(t, build(t, map[string]any{"type": "encode", "format": "protobuf", "registry": reach, "message": "shop.Order.Line"}), []byte(line))
	if err != nil || !bytes.HasPrefix(data, []byte{0, 0, 0, 1, 2, 4, 2, 0}) {
		t.Fatalf("it is encoded as %x, %v", data, err)
	}
	if back, err := apply(t, build(t, map[string]any{"type": "decode", "format": "protobuf", "registry": reach}), data); err != nil || string(back) != line {
		t.Errorf("it comes back as %s, %v", back, err)
	}
}

func TestOnlyAnUnknownIDIsTheRecordsFault(t *testing.T) {
	for _, c := range []struct {
		status           int
		body             string
		retriable, fatal bool
	}{
		{http.StatusNotFound, `{"error_code":40403,"message":"Schema not found"}`, false, false},
		{http.StatusNotFound, `<html>`, false, true},
		{http.StatusUnauthorized, `{"error_code":401}`, false, true},
		{http.StatusServiceUnavailable, ``, true, false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.body, c.status) }))
		_, err := apply(t, build(t, map[string]any{"type": "decode", "format": "avro", "registry": map[string]any{"url": server.URL}}), []byte{0, 0, 0, 0, 9, 2})
		if server.Close(); err == nil || connectors.IsRetriable(err) != c.retriable || connectors.IsFatal(err) != c.fatal {
			t.Errorf("%d %s gives %v", c.status, c.body, err)
		}
	}
}
