package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"

	"gopkg.in/yaml.v3"

	"lifeboat/connectors"
)

// Limits on one config, with its aliases expanded.
const (
	maxFileSize = 1 << 20
	maxValues   = 200_000
	maxText     = 16 << 20
	maxDepth    = 32
	maxErrors   = 20
)

// Load reads and checks a config file.
func Load(file string) (*Config, error) { return load(file, "") }

// LoadClusters is Load without the pipelines, whose secrets a command that only
// names a cluster should not need.
func LoadClusters(file string) (*Config, error) { return load(file, "pipelines") }

func load(file, skip string) (*Config, error) {
	text, err := readBounded(file)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return parse(file, text, skip)
}

func readBounded(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of %s", file, connectors.Size(maxFileSize))
	}
	return text, err
}

func parse(file string, text []byte, skip string) (*Config, error) {
	root, err := parseDocument(file, text)
	if err != nil {
		return nil, err
	}
	c := &Config{Dir: filepath.Dir(file)}
	d := &decoder{file: file, dir: c.Dir, expand: true, skip: skip}
	if err := d.measure(root, 0); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	d.known = map[string][]string{"cluster": namesUnder(root, "clusters"), "pipeline": namesUnder(root, "pipelines")}
	d.value(root, reflect.ValueOf(c).Elem(), place{})
	if len(d.errs) > 0 {
		return nil, errors.Join(d.errs...)
	}
	return c, nil
}

var syntaxPrefix = regexp.MustCompile(`^yaml:(?: line (\d+):)? `)

func parseDocument(file string, text []byte) (*yaml.Node, error) {
	var first, second yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(text))
	err := documents.Decode(&first)
	if errors.Is(err, io.EOF) || err == nil && isNull(first.Content[0]) {
		return nil, fmt.Errorf("%s is empty; a config has clusters and pipelines", file)
	}
	for err == nil {
		if err = documents.Decode(&second); err == nil && !isNull(second.Content[0]) {
			return nil, fmt.Errorf("%s:%d: a config is one YAML document; remove the --- line", file, second.Line)
		}
	}
	if errors.Is(err, io.EOF) {
		return first.Content[0], nil
	}
	message := err.Error()
	if m := syntaxPrefix.FindStringSubmatch(message); m != nil {
		if message = message[len(m[0]):]; m[1] != "" {
			file += ":" + m[1]
		}
	}
	return nil, fmt.Errorf("%s: not valid YAML: %s%s", file, message, syntaxHint(text))
}

var (
	tabIndent    = regexp.MustCompile(`(?m)^ *\t`)
	bareVariable = regexp.MustCompile(`[{\[][^"'\n]*\$\{`)
	barePattern  = regexp.MustCompile(`[\[,:-] *\*`)
)

func syntaxHint(text []byte) string {
	switch {
	case tabIndent.Match(text):
		return "; indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return "; the file has no-break spaces, as text copied from a page may, so retype them"
	case bytes.Contains(text, []byte("```")):
		return "; remove the ``` lines"
	case bareVariable.Match(text):
		return `; inside {} or [], put "${NAME}" in quotes`
	case barePattern.Match(text):
		return "; put a pattern that starts with * in quotes"
	}
	return ""
}

// NewConnector decodes settings as it would the same map in a config, except
// that ${...} stays text. Empty strings, lists and maps count as left out.
func NewConnector(role connectors.Role, settings map[string]any, dir string) (Connector, error) {
	given := map[string]any{}
	for key, value := range settings {
		switch v := reflect.ValueOf(value); v.Kind() {
		case reflect.String, reflect.Slice, reflect.Map:
			if v.Len() == 0 {
				continue
			}
		default:
		}
		given[key] = value
	}
	var node yaml.Node
	if err := node.Encode(given); err != nil {
		return Connector{}, err
	}
	d := &decoder{dir: dir}
	c := d.connector(&node, place{Field: Field{Role: role}})
	return c, errors.Join(d.errs...)
}
