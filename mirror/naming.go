package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"lifeboat/connectors"
	"lifeboat/mirror/state"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// naming turns source topics' names into target topics' names.
type naming struct {
	rename map[string]string
	prefix string
}

func (n naming) target(source string) string {
	if name, ok := n.rename[source]; ok {
		return name
	}
	return n.prefix + source
}

func (n naming) validate() error {
	if n.prefix != "" {
		if err := checkName(n.prefix + "x"); err != nil {
			return fmt.Errorf("the prefix %q cannot start a topic's name: %w", n.prefix, err)
		}
	}
	sources := map[string]string{}
	for _, source := range slices.Sorted(maps.Keys(n.rename)) {
		name := n.rename[source]
		if err := checkName(name); err != nil {
			return fmt.Errorf("cannot rename %s to %q: %w", source, name, err)
		}
		if other, taken := sources[name]; taken {
			return fmt.Errorf("both %s and %s are renamed to %s; give each its own name", other, source, name)
		}
		sources[name] = source
	}
	return nil
}

// unused returns the renames that apply to none of the topics.
func (n naming) unused(topics []connectors.Topic) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.rename)), func(source string) bool {
		return slices.ContainsFunc(topics, func(t connectors.Topic) bool { return t.Name == source })
	})
}

// echoes reports whether a source topic is named as a prefixed copy of this mirror's copy of another would be.
func (n naming) echoes(source string, isSource func(string) bool) bool {
	for i := 1; n.prefix != "" && i < len(source); i++ {
		if rest, ok := strings.CutPrefix(source[i:], n.prefix); ok && isSource(rest) {
			return true
		}
	}
	return false
}

// targetsBySource returns the names of some copies, by those of their sources.
func targetsBySource(copies map[string]state.Topic) map[string]string {
	targets := map[string]string{}
	for name := range copies {
		targets[copies[name].SourceTopic] = name
	}
	return targets
}

func checkName(name string) error {
	switch {
	case !topicName.MatchString(name) || name == "." || name == "..":
		return errors.New("a topic's name is 1 to 249 letters, digits, dots, underscores and hyphens")
	case name == connectors.StateTopic || name == "__consumer_offsets" || name == "__transaction_state":
		return errors.New("that topic is reserved")
	}
	return nil
}

func comparePartitions(a, b connectors.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// listed spells out a few names and counts the rest.
func listed(names []string) string {
	const most = 10
	slices.Sort(names)
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
