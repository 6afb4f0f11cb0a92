package kafka

import (
	"encoding/hex"

	"lifeboat/connectors"
)

// Before Kafka 2.8 a topic has no id to tell it from an earlier one of the same name. Its positions
// carry a witness instead: the start of the last batch read, with its offset, length and CRC. A
// resumed cursor fetches that batch again, and another in its place means another topic.
const witnessSize = 21

func witnessOf(entry []byte) string { return hex.EncodeToString(entry[:witnessSize]) }

// hasWitness reports whether a stored position's witness must still be in the log, unchanged.
func hasWitness(topic *connectors.Topic, span connectors.Span, stored connectors.Position) bool {
	return stored.Cursor != "" && stored.TopicID == noID && !topic.Compacted() && span.Start < stored.Offset && stored.Offset <= span.End
}

// fetchOffset is where the cursor's next fetch starts.
func (c *cursor) fetchOffset() int64 {
	if c.doubted {
		return c.position.Offset - 1
	}
	return c.position.Offset
}

// contradicts reports whether fetched records show that the cursor's position is from another topic.
func (c *cursor) contradicts(records []byte) bool {
	if !c.doubted || len(records) < witnessSize {
		return false
	}
	c.doubted = false
	return witnessOf(records) != c.position.Cursor
}
