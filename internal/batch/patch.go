package batch

// SetBaseOffset moves the batch. The CRC does not cover this field.
func (b Batch) SetBaseOffset(offset int64) { be.PutUint64(b[baseOffsetAt:], uint64(offset)) }

// SetLeaderEpoch stamps the batch. The CRC does not cover this field.
func (b Batch) SetLeaderEpoch(epoch int32) { be.PutUint32(b[leaderEpochAt:], uint32(epoch)) }

// SetLastOffset changes the span, which must still cover every record. Call Seal afterwards.
func (b Batch) SetLastOffset(offset int64) {
	be.PutUint32(b[lastOffsetDeltaAt:], uint32(offset-b.BaseOffset()))
}

// SetAttributes replaces the flags and codec bits. Call Seal afterwards.
func (b Batch) SetAttributes(a Attributes) { be.PutUint16(b[attributesAt:], uint16(a)) }

// SetMaxTimestamp replaces the latest timestamp. Call Seal afterwards.
func (b Batch) SetMaxTimestamp(ms int64) { be.PutUint64(b[maxTimestampAt:], uint64(ms)) }

// SetProducer replaces the idempotent producer's fields. Call Seal afterwards.
func (b Batch) SetProducer(id int64, epoch int16, sequence int32) {
	be.PutUint64(b[producerIDAt:], uint64(id))
	be.PutUint16(b[producerEpochAt:], uint16(epoch))
	be.PutUint32(b[baseSequenceAt:], uint32(sequence))
}

// Detach clears what ties the batch to the cluster that it came from: leader
// epoch, producer, transaction and delete horizon. Call Seal afterwards.
func (b Batch) Detach() {
	b.SetLeaderEpoch(-1)
	b.SetProducer(-1, -1, -1)
	b.SetAttributes(b.Attributes() &^ (Transactional | DeleteHorizon))
}

// Seal writes the length and CRC that fit the batch's bytes.
func (b Batch) Seal() {
	be.PutUint32(b[lengthAt:], uint32(len(b)-PrefixSize))
	be.PutUint32(b[crcAt:], b.checksum())
}
