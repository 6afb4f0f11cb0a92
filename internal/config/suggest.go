package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// unknown says that name is not among the known ones, and which was probably meant.
func unknown(kind, name string, known []string) error {
	return fmt.Errorf("unknown %s %.80q; %s", kind, name, Suggest(name, known))
}

// Suggest names the choice nearest to a mistyped word, or lists them all.
func Suggest(word string, choices []string) string {
	const longestWord, mostCompared, mostListed = 80, 1000, 40
	if len(choices) == 0 {
		return "there are none here"
	}
	best, least := "", max(1, len(word)/3)+1
	if len(word) <= longestWord {
		for _, choice := range choices[:min(len(choices), mostCompared)] {
			if len(choice) > 2*longestWord {
				continue
			} else if d := distance(strings.ToLower(word), strings.ToLower(choice)); d < least {
				best, least = choice, d
			}
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	if len(choices) > mostListed {
		choices = append(choices[:mostListed:mostListed], "...")
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// distance counts the insertions, deletions, changes and swaps that turn a into b.
func distance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range last {
		last[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := last[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, last[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, last, row = last, row, older
	}
	return last[len(b)]
}
