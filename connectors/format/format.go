// Package format writes records as lines of text and reads them back, for
// connectors whose medium is a file, an object, a request or a pipe.
//
// A value that a format cannot hold is an error, never a silent change. The
// records format holds any record, byte for byte.
package format

import (
	"errors"
	"path"
	"strings"
)

// The formats.
const (
	// Lines is one value a line, as it is.
	Lines = "lines"
	// JSONL is Lines whose values are checked to be JSON. Its null is a tombstone.
	JSONL = "jsonl"
	// CSV is a header row, and then a row for each JSON object.
	CSV = "csv"
	// Records is a JSON object a line, with the record's key, headers and timestamp beside its value.
	Records = "records"
)

// Config chooses a format. Connectors inline it.
type Config struct {
	Format    string   `yaml:"format" enum:"lines,jsonl,csv,records" doc:"lines is one value a line; jsonl also checks that it is JSON; csv maps rows to JSON objects; records keeps keys, headers and timestamps too. By default it follows from the file's name."`
	Columns   []string `yaml:"columns" doc:"For csv: the fields to write, or the names for a file that is read and has no header row."`
	Delimiter string   `yaml:"delimiter" doc:"For csv: the character between cells. A comma by default, and a tab in .tsv files."`
}

// Check reports settings that cannot work.
func (c *Config) Check() error {
	switch {
	case len(c.Delimiter) > 1 || strings.ContainsAny(c.Delimiter, "\"\r\n"):
		return errors.New(`delimiter must be one character such as ";" or "\t"`)
	case c.Format != "" && c.Format != CSV && (c.Delimiter != "" || len(c.Columns) > 0):
		return errors.New("columns and delimiter are only for format: csv")
	}
	return nil
}

// For returns the config with what it leaves open taken from a file's name.
func (c Config) For(name string) Config {
	name = strings.ToLower(name)
	extension := path.Ext(strings.TrimSuffix(name, Compression(name)))
	switch {
	case c.Format != "":
	case extension == ".csv" || extension == ".tsv" || c.Delimiter != "" || len(c.Columns) > 0:
		c.Format = CSV
	case extension == ".jsonl" || extension == ".ndjson":
		c.Format = JSONL
	default:
		c.Format = Lines
	}
	if c.Delimiter == "" && extension == ".tsv" {
		c.Delimiter = "\t"
	}
	return c
}

func (c *Config) delimiter() byte { return (c.Delimiter + ",")[0] }

// Compression returns ".gz" or ".zst" if a file's name ends so, and otherwise "".
func Compression(name string) string {
	if extension := strings.ToLower(path.Ext(name)); extension == ".gz" || extension == ".zst" {
		return extension
	}
	return ""
}
