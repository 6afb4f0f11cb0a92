package bucket

import (
	"cmp"
	"io"
	"sync"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
	"lifeboat/connectors/format"
	"lifeboat/internal/store"
)

// An encoder is a format. It is safe for concurrent use.
type encoder interface {
	extension() string
	// encode writes a piece of an object, and sets faults[i] for each record that
	// it leaves out. Only pieces of the same schema can be joined.
	encode(out io.Writer, records []connectors.Record, faults []error) (schema *columnar.Type, err error)
	// join returns an object's parts. It may build them in spare.
	join(topic string, schema *columnar.Type, pieces [][]byte, spare *growing) ([][]byte, error)
	// schemas returns what has been learnt of each topic.
	schemas() map[string]*columnar.Type
}

func newEncoder(c *SinkConfig, earlier map[string]*columnar.Type) encoder {
	if c.Format == parquetFormat {
		return &parquetEncoder{pins: c.Types, compression: cmp.Or(c.Compression, "snappy"), earlier: earlier, tables: map[string]*columnar.Table{}}
	}
	text := c.text()
	extension := map[string]string{format.Lines: ".txt", format.CSV: ".csv"}[text.Format]
	return &textEncoder{Config: text, suffix: cmp.Or(extension, ".jsonl") + map[string]string{"": ".gz", "gzip": ".gz", "zstd": ".zst"}[c.Compression]}
}

// A textEncoder makes each piece a gzip member or a zstd frame, so that pieces compress in parallel.
type textEncoder struct {
	format.Config
	suffix      string
	compressors sync.Pool
}

func (e *textEncoder) extension() string { return e.suffix }

func (*textEncoder) schemas() map[string]*columnar.Type { return nil }

func (e *textEncoder) compress(out io.Writer, write func(io.Writer) error) (err error) {
	compressor, ok := e.compressors.Get().(format.Compressor)
	if !ok {
		if compressor, err = format.NewCompressor(e.suffix); err != nil {
			return err
		} else if compressor == nil {
			return write(out)
		}
	}
	defer e.compressors.Put(compressor)
	compressor.Reset(out)
	if err := write(compressor); err != nil {
		return err
	}
	return compressor.Close()
}

func (e *textEncoder) encode(out io.Writer, records []connectors.Record, faults []error) (*columnar.Type, error) {
	return nil, e.compress(out, func(w io.Writer) error {
		var lines []byte
		for i := range records {
			if lines, faults[i] = e.Append(lines, &records[i]); len(lines) < 16<<10 && i+1 < len(records) {
				continue
			}
			if _, err := w.Write(lines); err != nil {
				return err
			}
			lines = lines[:0]
		}
		return nil
	})
}

func (e *textEncoder) join(_ string, _ *columnar.Type, pieces [][]byte, spare *growing) ([][]byte, error) {
	header := e.Header()
	if header == nil {
		return pieces, nil
	}
	err := e.compress(spare, func(w io.Writer) error {
		_, err := w.Write(header)
		return err
	})
	return append([][]byte{spare.bytes()}, pieces...), err
}

// A parquetEncoder makes each piece a row group.
type parquetEncoder struct {
	pins        columnar.Pins
	compression string
	earlier     map[string]*columnar.Type

	mu     sync.Mutex
	tables map[string]*columnar.Table
}

func (*parquetEncoder) extension() string { return ".parquet" }

func (e *parquetEncoder) table(topic string) (t *columnar.Table, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if t = e.tables[topic]; t == nil {
		t, err = columnar.NewTable(e.earlier[topic], e.pins, e.compression)
		e.tables[topic] = t
	}
	return t, err
}

func (e *parquetEncoder) schemas() map[string]*columnar.Type {
	e.mu.Lock()
	defer e.mu.Unlock()
	schemas := map[string]*columnar.Type{}
	for topic, t := range e.tables {
		schemas[topic] = t.Schema()
	}
	return schemas
}

func (e *parquetEncoder) encode(out io.Writer, records []connectors.Record, faults []error) (*columnar.Type, error) {
	t, err := e.table(records[0].Topic)
	if err != nil {
		return nil, err
	}
	return t.Encode(out, records, faults)
}

func (e *parquetEncoder) join(topic string, schema *columnar.Type, pieces [][]byte, spare *growing) ([][]byte, error) {
	t, err := e.table(topic)
	if err != nil || len(pieces) == 1 {
		return pieces, err
	}
	spare.reserve(store.Size(pieces))
	err = t.Join(spare, schema, pieces)
	return [][]byte{spare.bytes()}, err
}

// growing is a buffer within the memory budget that can be written to.
type growing struct {
	memory *connectors.Memory
	buffer *connectors.Buffer
}

func (g *growing) bytes() []byte {
	if g.buffer == nil {
		return nil
	}
	return g.buffer.Bytes
}

// reserve makes room for n bytes in all.
func (g *growing) reserve(n int) {
	if old := g.bytes(); n > cap(old) {
		larger := g.memory.Take(max(n, cap(old)+cap(old)/2))
		larger.Bytes = append(larger.Bytes[:0], old...)
		g.buffer.Release()
		g.buffer = larger
	}
}

func (g *growing) Write(p []byte) (int, error) {
	g.reserve(len(g.bytes()) + max(len(p), 1))
	g.buffer.Bytes = append(g.buffer.Bytes, p...)
	return len(p), nil
}

func (g *growing) release() {
	g.buffer.Release()
	g.buffer = nil
}
