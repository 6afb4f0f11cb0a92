//go:build interop

package connectors

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"lifeboat/integration/harness"
)

const paymentProto = `syntax = "proto3";
message Unused {}
message Payment { uint64 id = 1; bytes raw = 2; string note = 3; repeated double rates = 4; }
`

// TestConfluentsPythonSerializers has Python write a record, which is decoded, encoded again, and read by Python.
func TestConfluentsPythonSerializers(t *testing.T) {
	harness.Install(t, "serializers")
	dir := filepath.Dir(harness.WriteFile(t, "payment.proto", paymentProto))
	output(t, dir, "python3", "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "payment.proto")
	script, err := os.ReadFile("serializers.py")
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(filepath.Join(dir, "serializers.py"), script, 0o600))

	for format, want := range map[string]string{
		"avro": `{"id":9223372036854775807,"amount":-12345678901234567890.1230,"at":1772323200000001,"raw":"AP8=",` +
			`"note":"né","either":{"string":"7"},"rates":{"eur":[0.1,1e+300]}}`,
		"protobuf": `{"id":"18446744073709551615","raw":"AP8=","note":"né","rates":[0.1,1e+300]}`,
	} {
		t.Run(format, func(t *testing.T) {
			registry := srfake.New()
			defer registry.Close()
			written, decoded, encoded := filepath.Join(dir, format+".in"), filepath.Join(dir, format+".json"), filepath.Join(dir, format+".out")
			output(t, dir, "python3", "serializers.py", "write", format, registry.URL(), written)
			settings, message := fmt.Sprintf("format: %s, registry: {url: %q}", format, registry.URL()), ""
			if format == "protobuf" {
				// Python registers a descriptor in base64. A real registry answers with its text, and this one cannot.
				registered, _ := registry.GetSchema("protobuf-value", 1)
				registry.Reset()
				registry.SeedSchema("protobuf-value", 1, registered.ID, sr.Schema{Type: sr.TypeProtobuf, Schema: paymentProto})
				message = ", message: Payment"
			}
			harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf(
				"source: {type: file, format: records, paths: %q}, processors: [{type: decode, %s}], sink: {type: file, path: %q}", written, settings, decoded)))
			if got, _ := os.ReadFile(decoded); strings.TrimSpace(string(got)) != want {
				t.Errorf("it is decoded as %s want %s", got, want)
			}
			harness.Run(t, "run", "--once", pipeline(t, fmt.Sprintf(
				"source: {type: file, topic: %s, paths: %q}, processors: [{type: encode, %s%s}], sink: {type: file, format: records, path: %q}", format, decoded, settings, message, encoded)))
			output(t, dir, "python3", "serializers.py", "read", format, registry.URL(), encoded)
		})
	}
}
