package columnar

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"lifeboat/connectors"
)

// So many rows, or bytes, are taken apart before the writer gets them, while they are still in cache.
const rowsAtOnce, bytesAtOnce = 128, 128 << 10

var codecs = map[string]compress.Codec{
	"none": &parquet.Uncompressed, "snappy": &parquet.Snappy, "gzip": &gzip.Codec{Level: 2}, "zstd": &zstd.Codec{Level: zstd.SpeedFastest},
}

// A Table encodes one topic's records. It is safe for concurrent use.
type Table struct {
	options []parquet.WriterOption

	mu   sync.Mutex
	root *Type // replaced, never changed
}

// NewTable returns a table that goes on from an earlier schema, or from none.
// The compression is none, snappy, gzip or zstd.
func NewTable(earlier *Type, pins Pins, compression string) (*Table, error) {
	root := cmp.Or(earlier.clone(new(int)), &Type{Kind: Struct})
	// Plain values in pages of version 1 are what every reader knows.
	return &Table{root: root, options: []parquet.WriterOption{
		parquet.Compression(codecs[compression]), parquet.DataPageVersion(1), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
		parquet.PageBufferSize(128 << 10), parquet.WriteBufferSize(0),
		parquet.DataPageStatistics(false), // they repeat two whole values in each page, and readers use the index
	}}, pins.apply(root)
}

// Schema returns the schema so far, which is the same pointer until it widens.
func (t *Table) Schema() *Type {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.root
}

func (t *Table) writer(out io.Writer, s *shredder) *parquet.GenericWriter[any] {
	return parquet.NewGenericWriter[any](out, append([]parquet.WriterOption{s.schema}, t.options...)...)
}

// Encode writes a file of one row group, and returns its schema. It sets
// faults[i] for each record that it leaves out.
func (t *Table) Encode(out io.Writer, records []connectors.Record, faults []error) (*Type, error) {
	for {
		schema := t.Schema()
		s := newShredder(schema)
		w := t.writer(out, s)
		clean, misfits, err := fill(w, s, records, faults)
		if err != nil {
			return nil, err
		} else if clean {
			return schema, w.Close()
		}
		t.widen(schema, records, misfits, faults)
	}
}

// fill gives a writer the records. If one fails, it only checks the rest, and the writer is to be dropped.
func fill(w *parquet.GenericWriter[any], s *shredder, records []connectors.Record, faults []error) (clean bool, misfits []int, err error) {
	clean, size := true, 0
	for i := range records {
		if faults[i] == nil {
			err := s.add(&records[i])
			if clean = clean && err == nil; errors.Is(err, errMisfit) {
				misfits = append(misfits, i)
			} else {
				faults[i] = err
			}
		}
		if size += len(records[i].Value); (i+1)%rowsAtOnce != 0 && size < bytesAtOnce && i+1 < len(records) {
			continue
		}
		size = 0
		for c, values := range s.columns {
			if s.columns[c] = values[:0]; clean && len(values) > 0 {
				if _, err := w.ColumnWriters()[c].WriteRowValues(values); err != nil {
					return false, nil, err
				}
			}
		}
	}
	return clean, misfits, nil
}

// widen makes room for the records that did not fit the schema tried, or gives them a fault.
func (t *Table) widen(tried *Type, records []connectors.Record, misfits []int, faults []error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var w widener
	w.root = t.root.clone(&w.nodes)
	for _, i := range misfits {
		faults[i] = w.admit(records[i].Value)
	}
	if w.changed {
		t.root = w.root
	} else if t.root == tried {
		for _, i := range misfits {
			faults[i] = cmp.Or(faults[i], errMisfit)
		}
	}
}

// Join writes one file with the row groups of files that Encode wrote under one schema. Their pages are copied as they are.
func (t *Table) Join(out io.Writer, schema *Type, files [][]byte) error {
	s := newShredder(schema)
	w := t.writer(out, s)
	for _, data := range files {
		file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)), parquet.FileSchema(s.schema))
		if err != nil {
			return err
		}
		for _, group := range file.RowGroups() {
			if _, err := w.WriteRowGroup(group); err != nil {
				return err
			}
		}
	}
	return w.Close()
}
