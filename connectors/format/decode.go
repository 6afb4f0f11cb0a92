package format

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// MaxLine is the length of the longest line or CSV row that can be read.
const MaxLine = 16 << 20

const byteOrderMark = "\uFEFF"

// A BadLineError is about one line, which the decoder has passed.
type BadLineError struct {
	Line int64
	Err  error
}

func (e *BadLineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *BadLineError) Unwrap() error { return e.Err }

// A Decoder reads records from a text.
type Decoder struct {
	// Growing makes a last line without a line break wait for the rest of it.
	Growing bool

	config Config
	in     io.Reader
	buffer []byte
	unread []byte // the end of buffer
	last   []byte // the line passed last, if the place does not have its checksum yet
	place  Place
	search search
	now    int64

	cells [][]byte
	value []byte
}

// NewDecoder returns a decoder for a text of which in reads the part after from.
func NewDecoder(config Config, in io.Reader, from Place) *Decoder {
	if from.Columns == nil && len(config.Columns) > 0 {
		from.Columns = config.Columns
	}
	return &Decoder{config: config, in: in, place: from}
}

// Place returns the place after the last line that Next has passed.
func (d *Decoder) Place() Place {
	if d.last != nil {
		d.place.Tail, d.place.TailSize, d.last = crc32.ChecksumIEEE(d.last), int64(len(d.last)), nil
	}
	return d.place
}

// Ready reports whether a whole line is in hand, so that Next may not have to wait.
func (d *Decoder) Ready() bool { return bytes.IndexByte(d.unread, '\n') >= 0 }

// Unfinished reports whether part of a line is left after Next has returned io.EOF.
func (d *Decoder) Unfinished() bool { return len(d.unread) > 0 }

// Next reads a record into m, whose bytes are valid until the next call. Its
// offset is the number of its line, from 1. After a [BadLineError], m holds the
// line as its value and reading can go on. The end is io.EOF.
func (d *Decoder) Next(m *connectors.Message) error {
	for {
		number, continued := d.place.Lines+1, d.place.Open
		line, err := d.line()
		if err != nil {
			return err
		}
		if continued && len(line) == 0 { // the line break that the line before was missing
			d.place.Lines--
			continue
		}
		*m = connectors.Message{Offset: number, Timestamp: d.now, Value: line}
		hadHeader := d.place.Columns != nil
		isRecord, err := d.parse(line, m)
		switch {
		case err != nil && d.config.Format == CSV && !hadHeader:
			return fmt.Errorf("line %d: %w", number, err)
		case err != nil:
			*m = connectors.Message{Offset: number, Timestamp: d.now, Value: line}
			return &BadLineError{number, err}
		case isRecord:
			return nil
		}
	}
}

func (d *Decoder) parse(line []byte, m *connectors.Message) (isRecord bool, err error) {
	switch {
	case d.config.Format == Lines:
		return true, nil
	case d.config.Format == CSV:
		m.Value, err = d.row(line)
		return m.Value != nil, err
	case len(bytes.TrimSpace(line)) == 0:
		return false, nil
	case d.config.Format == Records:
		return true, ParseRecord(line, m, nil)
	case jsonscan.KindOf(line) == jsonscan.Null:
		m.Value = nil
	}
	switch err = jsonscan.Check(line); {
	case err == nil:
	case bytes.IndexByte(line, '\r') >= 0:
		err = fmt.Errorf("%w; if its lines end in a bare CR, save the file with LF or CRLF", err)
	case len(bytes.TrimSpace(line)) == 1:
		err = fmt.Errorf("%w; each line must be one whole value, which jq -c '.[]' makes of an array", err)
	}
	return true, err
}

// line passes the next line or CSV row, and returns it without its line break.
func (d *Decoder) line() ([]byte, error) {
	for {
		text := d.unread
		if d.place.Bytes == 0 {
			if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
				return nil, errors.New("the text is UTF-16; save it as UTF-8")
			}
			text = bytes.TrimPrefix(text, []byte(byteOrderMark))
		}
		if d.place.Bytes == 0 && d.search.passed < len(byteOrderMark) {
			d.search = search{} // what was passed may have been part of the mark
		}
		if end := d.search.lineEnd(text, &d.config); end >= 0 {
			d.pass(len(d.unread)-len(text)+end+1, false)
			return bytes.TrimSuffix(text[:end], []byte("\r")), nil
		}
		err := d.fill()
		if err == nil {
			continue
		}
		if text = d.unread[len(d.unread)-len(text):]; !errors.Is(err, io.EOF) || len(text) == 0 || d.Growing && !d.whole(text) {
			return nil, err
		}
		d.pass(len(d.unread), true)
		return bytes.TrimSuffix(text, []byte("\r")), nil
	}
}

// whole reports whether a line cannot have more to come.
func (d *Decoder) whole(line []byte) bool {
	return (d.config.Format == JSONL || d.config.Format == Records) && jsonscan.KindOf(line) == jsonscan.Object && jsonscan.Check(line) == nil
}

func (d *Decoder) pass(n int, open bool) {
	d.last, d.unread, d.search = d.unread[:n], d.unread[n:], search{}
	if room := headSize - d.place.Bytes; room > 0 {
		d.place.Head = crc32.Update(d.place.Head, crc32.IEEETable, d.last[:min(int64(n), room)])
	}
	if d.config.Format == CSV {
		d.place.Lines += int64(bytes.Count(d.last[:n-1], []byte("\n")))
	}
	d.place.Bytes, d.place.Lines, d.place.Open = d.place.Bytes+int64(n), d.place.Lines+1, open
}

// fill reads more. The buffer starts small and grows while reads fill it.
func (d *Decoder) fill() error {
	const smallest, ample = 16 << 10, 512 << 10
	if len(d.unread) > MaxLine {
		return fmt.Errorf("line %d is longer than the limit of %s, or has a quote that is never closed", d.place.Lines+1, connectors.Size(MaxLine))
	}
	d.Place()
	wasFull := len(d.buffer) == cap(d.buffer)
	if len(d.unread) < len(d.buffer) {
		d.buffer = append(d.buffer[:0], d.unread...)
	}
	if size := cap(d.buffer); size <= MaxLine && (wasFull && size < ample || len(d.buffer) > size/2) {
		d.buffer = append(make([]byte, 0, min(max(2*size, smallest), MaxLine+smallest)), d.buffer...)
	}
	n, err := io.ReadAtLeast(d.in, d.buffer[len(d.buffer):cap(d.buffer)], 1)
	d.buffer = d.buffer[:len(d.buffer)+n]
	d.unread, d.now = d.buffer, time.Now().UnixMilli()
	return err
}
