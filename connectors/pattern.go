package connectors

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Patterns is a list of globs over topic or group names, with `*`, `?` and `[a-z]`.
type Patterns []string

// Validate reports a malformed glob.
func (ps Patterns) Validate() error {
	for _, p := range ps {
		if _, err := path.Match(p, ""); err != nil || p == "" {
			return fmt.Errorf("%q is not a name or a pattern such as orders*", p)
		}
	}
	return nil
}

// Match reports whether any pattern matches name.
func (ps Patterns) Match(name string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return match(p, name) })
}

// Unmatched returns the patterns that match none of names.
func (ps Patterns) Unmatched(names []string) (unmatched []string) {
	for _, p := range ps {
		if !slices.ContainsFunc(names, func(name string) bool { return match(p, name) }) {
			unmatched = append(unmatched, p)
		}
	}
	return unmatched
}

func match(pattern, name string) bool {
	// A group's name may hold slashes, which path.Match would not let * cross.
	flat := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	ok, _ := path.Match(flat(pattern), flat(name))
	return ok || pattern == name
}
