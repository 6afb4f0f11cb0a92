package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"lifeboat/internal/jsonscan"
)

// maxCells is what a spreadsheet can hold. maxHeader bounds what each row's JSON and the stored position repeat.
const (
	maxCells  = 16384
	maxHeader = 256 << 10
)

// appendRow quotes as RFC 4180 does. A nil cell is written as nothing and an empty one as "".
func appendRow(dst []byte, cells [][]byte, delimiter byte) []byte {
	for i, cell := range cells {
		if i > 0 {
			dst = append(dst, delimiter)
		}
		special := func(c byte) bool { return c == delimiter || c == '"' || c == '\n' || c == '\r' }
		if len(cell) == 0 && (cell != nil || len(cells) == 1) || slices.ContainsFunc(cell, special) {
			dst = append(append(append(dst, '"'), bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`))...), '"')
		} else {
			dst = append(dst, cell...)
		}
	}
	return append(dst, '\n')
}

// A search is how far the end of a line has been looked for, so that a long one is gone through once.
type search struct {
	passed         int
	quoted, inCell bool
}

// lineEnd returns the index of the line break that ends the first line or row, or -1.
// Package csv cannot tell a row that is still being written from a whole one.
func (s *search) lineEnd(text []byte, c *Config) int {
	from := min(s.passed, len(text))
	s.passed = len(text)
	end := bytes.IndexByte(text[from:], '\n')
	if end >= 0 && (c.Format != CSV || from == 0 && bytes.IndexByte(text[:end], '"') < 0) {
		return from + end
	}
	for i, delimiter := from, c.delimiter(); c.Format == CSV && i < len(text); i++ {
		switch {
		case text[i] == '"' && (s.quoted || !s.inCell):
			s.quoted, s.inCell = !s.quoted, false // a second quote straight after opens it again
		case s.quoted:
		case text[i] == '\n':
			return i
		default:
			s.inCell = text[i] != delimiter
		}
	}
	return -1
}

// splitRow appends a row's cells, unquoted.
func splitRow(cells [][]byte, row []byte, delimiter byte) ([][]byte, error) {
	for more := true; more; {
		if len(cells) == maxCells {
			return nil, fmt.Errorf("it has more than %d cells", maxCells)
		}
		var cell []byte
		if len(row) == 0 || row[0] != '"' {
			cell, row, more = bytes.Cut(row, []byte{delimiter})
			cells = append(cells, cell)
			continue
		}
		for row = row[1:]; ; row = row[1:] {
			part, rest, closed := bytes.Cut(row, []byte(`"`))
			if !closed {
				return nil, errors.New("a quote is never closed")
			}
			if cell, row = append(cell, part...), rest; len(row) == 0 || row[0] != '"' {
				break
			}
			cell = append(cell, '"')
		}
		if cells, more = append(cells, cell), len(row) > 0; more && row[0] != delimiter {
			return nil, errors.New("text follows a closing quote; if the cells are not parted by commas, set delimiter")
		} else if more {
			row = row[1:]
		}
	}
	return cells, nil
}

// row turns a row into a JSON object of strings. It is nil for the header and for a blank row.
func (d *Decoder) row(line []byte) (value []byte, err error) {
	if !utf8.Valid(line) {
		return nil, errors.New("it is not UTF-8; save the file as UTF-8")
	}
	if d.place.Columns == nil && bytes.Contains(line, []byte("\r")) && !bytes.Contains(line, []byte("\n")) {
		return nil, errors.New("its lines end in a bare CR; save the file with LF or CRLF")
	}
	if d.cells, err = splitRow(d.cells[:0], line, d.config.delimiter()); err != nil {
		return nil, err
	}
	switch columns := d.place.Columns; {
	case !slices.ContainsFunc(d.cells, func(cell []byte) bool { return len(bytes.TrimSpace(cell)) > 0 }):
		return nil, nil
	case columns == nil && len(line) > maxHeader:
		return nil, fmt.Errorf("the header, which must be the first row, is longer than %d KiB", maxHeader>>10)
	case columns == nil:
		d.place.Columns, err = d.columnNames()
		return nil, err
	case len(d.cells) != len(columns):
		return nil, fmt.Errorf("it has %d cells, but the header, which must be the first row, has %d", len(d.cells), len(columns))
	}
	d.value = append(d.value[:0], '{')
	for i, cell := range d.cells {
		name := d.place.Columns[i]
		if name == "" && len(cell) > 0 {
			return nil, fmt.Errorf("cell %d has no name in the header, which must be the first row", i+1)
		} else if name != "" {
			d.value = append(jsonscan.AppendString(append(jsonscan.AppendString(d.value, []byte(name)), ':'), cell), ',')
		}
	}
	d.value[len(d.value)-1] = '}'
	return d.value, nil
}

func (d *Decoder) columnNames() (names []string, err error) {
	seen := map[string]bool{}
	for _, cell := range d.cells {
		name := strings.TrimSpace(string(cell))
		switch at := strings.IndexAny(name, ";\t|"); {
		case seen[name] && name != "":
			return nil, fmt.Errorf("the header names %.40q twice", name)
		case len(names) == 0 && strings.HasPrefix(name, "sep="):
			return nil, errors.New("the first row must be the header; remove the sep= line and set delimiter")
		case len(d.cells) == 1 && at >= 0 && d.config.Delimiter == "":
			return nil, fmt.Errorf("the header has no commas; set delimiter: %q", name[at:at+1])
		}
		seen[name], names = true, append(names, name)
	}
	return names, nil
}
