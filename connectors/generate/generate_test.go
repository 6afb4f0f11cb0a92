package generate_test

import (
	"testing"

	"lifeboat/connectors/conformance"
	_ "lifeboat/connectors/generate"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func TestConformance(t *testing.T) {
	conformance.Source{ExactlyOnce: true, NoTombstones: true, New: func(_ *testing.T, values [][]byte) conformance.Origin {
		return conformance.Origin{Settings: conformance.Settings{"type": "generate", "count": len(values)}}
	}}.Run(t)
}
