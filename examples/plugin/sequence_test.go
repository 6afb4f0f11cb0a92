package main

import (
	"testing"

	"lifeboat/connectors/conformance"
)

func TestMain(m *testing.M) { conformance.Main(m) }

func TestConformance(t *testing.T) {
	conformance.Source{ExactlyOnce: true, NoTombstones: true, New: func(_ *testing.T, values [][]byte) conformance.Origin {
		return conformance.Origin{Settings: conformance.Settings{"type": "sequence", "count": len(values)}}
	}}.Run(t)
}
