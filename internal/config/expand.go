package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"lifeboat/connectors"
)

var variable = regexp.MustCompile(`^([A-Za-z_]\w*)(:-(.*))?$`)

// expanded replaces ${NAME}, ${NAME:-default} and ${file:PATH} within one value.
// What they yield is never scanned or parsed as YAML, so it cannot add settings.
func (d *decoder) expanded(text string) (string, error) {
	if !d.expand {
		return text, nil
	}
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text, nil
		}
		if literal, escaped := strings.CutSuffix(before, "$"); escaped {
			out.WriteString(literal + "${")
			text = rest
			continue
		}
		reference, after, closed := strings.Cut(rest, "}")
		if !closed {
			return "", errBadReference
		}
		value, err := d.dereference(reference)
		if err != nil {
			return "", err
		}
		if d.text += len(value); d.text > maxText {
			return "", fmt.Errorf("with its references expanded the config passes the limit of %s", connectors.Size(maxText))
		}
		out.WriteString(before + value)
		text = after
	}
}

var errBadReference = errors.New("write ${NAME}, ${NAME:-default} or ${file:PATH}; $${ stands for a plain ${")

func (d *decoder) dereference(reference string) (string, error) {
	if m := variable.FindStringSubmatch(reference); m != nil {
		value := os.Getenv(m[1])
		switch {
		case value == "" && m[2] != "":
			return m[3], nil
		case value == "":
			return "", fmt.Errorf("the environment variable %s is not set, or is empty; set it, or write ${%[1]s:-default}", m[1])
		}
		return value, nil
	}
	path, isFile := strings.CutPrefix(reference, "file:")
	if !isFile {
		return "", errBadReference
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(d.dir, path)
	}
	content, err := readBounded(path)
	return strings.TrimRight(strings.TrimPrefix(string(content), "\uFEFF"), "\r\n"), err
}
