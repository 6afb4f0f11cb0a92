package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"lifeboat/connectors"
	"lifeboat/internal/jsonscan"
)

// Header returns the line that a file starts with, if the format has one.
func (c *Config) Header() (line []byte) {
	if c.Format != CSV {
		return nil
	}
	cells := make([][]byte, len(c.Columns))
	for i, name := range c.Columns {
		cells[i] = []byte(name)
	}
	return appendRow(nil, cells, c.delimiter())
}

// Append appends a record's line. An error is that record's fault, and leaves dst as it was.
func (c *Config) Append(dst []byte, r *connectors.Record) ([]byte, error) {
	switch {
	case c.Format == Records:
		return append(AppendRecord(dst, r), '\n'), nil
	case c.Format == CSV:
		return c.appendCSV(dst, r.Value)
	case r.Value == nil:
		return append(dst, "null\n"...), nil
	}
	broken := bytes.IndexByte(r.Value, '\n') >= 0
	if c.Format == JSONL || broken {
		if err := jsonscan.Check(r.Value); err != nil && c.Format == JSONL {
			return dst, fmt.Errorf("the value is %w; format: records holds any value", err)
		} else if err != nil {
			return dst, errors.New("the value has a line break in it; format: records holds any value")
		}
	}
	if !broken {
		return append(append(dst, r.Value...), '\n'), nil
	}
	line := bytes.NewBuffer(dst)
	if err := json.Compact(line, r.Value); err != nil {
		return dst, err
	}
	return append(line.Bytes(), '\n'), nil
}

func (c *Config) appendCSV(dst, value []byte) ([]byte, error) {
	cells := make([][]byte, len(c.Columns))
	if value == nil {
		return appendRow(dst, cells, c.delimiter()), nil
	}
	found := false
	err := jsonscan.Members(value, func(name, raw []byte) (err error) {
		i := slices.IndexFunc(c.Columns, func(column string) bool { return column == string(name) })
		if found = found || i >= 0; i < 0 {
			return nil
		}
		switch jsonscan.KindOf(raw) {
		case jsonscan.String:
			cells[i], err = jsonscan.Unquote(raw)
		case jsonscan.Null:
			cells[i] = nil
		default:
			cells[i] = raw
		}
		return err
	})
	if err != nil {
		return dst, fmt.Errorf("a CSV row needs a JSON object, but the value is %w", err)
	} else if !found {
		return dst, errors.New("the value has none of the fields in columns")
	}
	return appendRow(dst, cells, c.delimiter()), nil
}
