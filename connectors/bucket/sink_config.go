package bucket

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"time"

	"lifeboat/connectors"
	"lifeboat/connectors/bucket/columnar"
	"lifeboat/connectors/format"
	"lifeboat/internal/store"
)

const parquetFormat = "parquet"

// SinkConfig configures the bucket sink.
type SinkConfig struct {
	Location    `yaml:",inline"`
	Path        string          `yaml:"path" doc:"The folder of a record's object. {topic}, {partition}, {date}, {year}, {month}, {day} and {hour} are replaced; times are the record's own, in UTC."`
	Format      string          `yaml:"format" enum:"jsonl,parquet,lines,csv,records" doc:"parquet, or one of the file sink's formats. By default jsonl, and records for dead letters."`
	Compression string          `yaml:"compression" enum:"gzip,zstd,snappy,none" doc:"By default gzip, and snappy for parquet, the only format that has it."`
	Columns     []string        `yaml:"columns" doc:"For csv: the fields to write."`
	Delimiter   string          `yaml:"delimiter" doc:"For csv: the character between cells, a comma by default."`
	Types       columnar.Pins   `yaml:"types" doc:"For parquet: fixed types by field, such as items[].price: decimal(10,2). Other fields' types are learnt from the records."`
	Interval    time.Duration   `yaml:"interval" doc:"The longest that a record waits before its object is written."`
	ObjectSize  connectors.Size `yaml:"object_size" doc:"About the size at which an object is closed. It is cut to an eighth of the memory budget."`
}

// Defaults fills in what a config may leave out.
func (c *SinkConfig) Defaults() {
	c.Path, c.Interval, c.ObjectSize = "{topic}/{date}", time.Minute, 32<<20
}

// Validate reports settings that cannot work.
func (c *SinkConfig) Validate() error {
	sample := folderOf(c.Path, route{topic: "t"})
	text := c.text()
	switch {
	case strings.ContainsAny(sample, "{}"):
		return errors.New("path may hold {topic}, {partition}, {date}, {year}, {month}, {day} and {hour}, and no other braces")
	case !fs.ValidPath(sample+"x") || hidden(sample):
		return errors.New("no folder in path may be empty or begin with a dot or an underscore, which readers pass over")
	case c.Interval <= 0 || c.ObjectSize <= 0:
		return errors.New("interval and object_size must be above zero")
	case c.Format != parquetFormat && (c.Compression == "snappy" || len(c.Types) > 0):
		return errors.New("types and compression: snappy are only for format: parquet")
	case c.Format == format.CSV && len(c.Columns) == 0:
		return errors.New("format: csv needs columns, the fields to write")
	}
	return cmp.Or(text.Check(), store.Validate(c.URL))
}

func (c *SinkConfig) text() format.Config {
	return format.Config{Format: cmp.Or(c.Format, format.JSONL), Columns: c.Columns, Delimiter: c.Delimiter}
}

// A route is what decides a record's folder.
type route struct {
	topic     string
	partition int32
	hour      int64 // since 1970
}

func routeOf(r *connectors.Record) route {
	const hour = 3600 * 1000
	return route{r.Topic, r.Partition.Index, max(r.Timestamp, 0) / hour} // Kafka's "no timestamp" is -1
}

var placeholder = regexp.MustCompile(`\{[a-z]+\}`)

var timeLayouts = map[string]string{"{date}": time.DateOnly, "{year}": "2006", "{month}": "01", "{day}": "02", "{hour}": "15"}

// folderOf fills a path in. The result is empty or ends in a slash.
func folderOf(path string, r route) string {
	folder := placeholder.ReplaceAllStringFunc(strings.Trim(path, "/"), func(name string) string {
		switch layout := timeLayouts[name]; {
		case name == "{topic}":
			return r.topic
		case name == "{partition}":
			return strconv.Itoa(int(r.partition))
		case layout != "":
			return time.Unix(r.hour*3600, 0).UTC().Format(layout)
		}
		return name
	})
	return strings.TrimPrefix(folder+"/", "/")
}

// objectName sorts in the order of writing. The writer's id keeps pipelines that share a folder apart.
func objectName(commit uint64, n int, writer, extension string) string {
	return fmt.Sprintf("part-%010d-%06d-%.10s%s", commit, n, writer, extension)
}

// hidden reports whether query engines, and the source, pass over a key.
func hidden(key string) bool {
	key = "/" + key
	return strings.Contains(key, "/.") || strings.Contains(key, "/_")
}
