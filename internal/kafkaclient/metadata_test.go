package kafkaclient

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestMetadataWithoutBrokersIsNotAnEmptyCluster(t *testing.T) {
	if m, err := readMetadata(new(kmsg.MetadataResponse)); !Transient(err) {
		t.Fatalf("got %+v and %v, want an error that may pass", m, err)
	}
}
