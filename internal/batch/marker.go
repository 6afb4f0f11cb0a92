package batch

// The control record types that end a transaction.
const (
	abortMarker  = 0
	commitMarker = 1
)

// Marker reads a control batch. For one that ends no transaction, or that
// compaction has emptied, both results are false.
func (d *Decoder) Marker(b Batch) (commit, abort bool, err error) {
	err = d.Each(b, func(r Raw) error {
		key, _, err := r.KeyValue()
		if err == nil && len(key) >= 4 { // a version, then the type
			commit, abort = be.Uint16(key[2:]) == commitMarker, be.Uint16(key[2:]) == abortMarker
		}
		return err
	})
	return commit, abort, err
}

// NewMarker returns the control batch that ends a producer's transaction.
func NewMarker(producerID int64, producerEpoch int16, commit bool, coordinatorEpoch int32, timestamp int64) Batch {
	key := []byte{0, 0, 0, abortMarker}
	if commit {
		key[3] = commitMarker
	}
	var w Builder
	w.Add(&Record{Timestamp: timestamp, Key: key, Value: be.AppendUint32([]byte{0, 0}, uint32(coordinatorEpoch))})
	b := w.Batch()
	b.SetAttributes(Transactional | Control)
	b.SetProducer(producerID, producerEpoch, -1)
	b.Seal()
	return b
}
