package config

import (
	"fmt"

	"gopkg.in/yaml.v3"

	"lifeboat/connectors"
)

func resolve(n *yaml.Node) *yaml.Node {
	for n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// measure walks the tree with its aliases expanded and stops at the limits, so
// that nothing after it has to fear a loop or an explosion.
func (d *decoder) measure(n *yaml.Node, depth int) error {
	n = resolve(n)
	d.values++
	d.text += len(n.Value)
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d is nested more than %d levels deep, or an alias contains itself", n.Line, maxDepth)
	case d.values > maxValues || d.text > maxText:
		return fmt.Errorf("with its aliases expanded the config passes the limit of %d values or %s", maxValues, connectors.Size(maxText))
	}
	for _, child := range n.Content {
		if err := d.measure(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// An entry is one key and value of a map.
type entry struct{ key, value *yaml.Node }

// entries lists a map's own keys, then those that `<<` merges in beneath them.
func (d *decoder) entries(n *yaml.Node, at place) (all []entry) {
	if n = resolve(n); n.Kind != yaml.MappingNode {
		if !isNull(n) {
			d.failf(n, at, "want a map of `key: value` settings")
		}
		return nil
	}
	lines := map[string]int{}
	var merged []entry
	for i := 0; i < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		switch line, repeated := lines[key.Value]; {
		case key.ShortTag() == "!!merge":
			for _, source := range items(value) {
				merged = append(merged, d.entries(source, at)...)
			}
		case key.Kind != yaml.ScalarNode:
			d.failf(key, at, "a key must be plain text")
		case repeated:
			d.failf(key, at, "%q is already set on line %d", key.Value, line)
		default:
			lines[key.Value] = key.Line
			all = append(all, entry{key, value})
		}
	}
	for _, e := range merged {
		if _, overridden := lines[e.key.Value]; !overridden {
			lines[e.key.Value] = e.key.Line
			all = append(all, e)
		}
	}
	return all
}

// items lists a list's values. A single value stands for a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// lookup finds a key in a map, leaving the map's faults for its own decoding to report.
func lookup(n *yaml.Node, key string) (entry, bool) {
	for _, e := range new(decoder).entries(n, place{}) {
		if e.key.Value == key {
			return e, true
		}
	}
	return entry{}, false
}

func namesUnder(root *yaml.Node, key string) (names []string) {
	if section, ok := lookup(root, key); ok {
		for _, e := range new(decoder).entries(section.value, place{}) {
			names = append(names, e.key.Value)
		}
	}
	return names
}
