package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A name ends up in object keys, file names and transactional ids.
var pipelineName = regexp.MustCompile(`^[A-Za-z0-9_-][A-Za-z0-9._-]{0,127}$`)

// CheckName reports whether name can be a pipeline's.
func CheckName(name string) error {
	if !pipelineName.MatchString(name) {
		return errors.New("a pipeline's name is 1 to 128 letters, digits, dots, dashes and underscores, and does not start with a dot")
	}
	return nil
}

// validateOrder checks the pipelines' names, and that `after` lets each one start.
func (c *Config) validateOrder() error {
	cleared := map[string]bool{}
	for _, name := range keys(c.Pipelines) {
		if err := CheckName(name); err != nil {
			return &keyError{[]string{"pipelines", name}, err}
		}
		if loop := c.findLoop([]string{name}, cleared); loop != nil {
			err := fmt.Errorf("these pipelines wait for each other: %s", strings.Join(loop, " -> "))
			return &keyError{[]string{"pipelines", loop[0], "after"}, err}
		}
	}
	return nil
}

func (c *Config) findLoop(trail []string, cleared map[string]bool) []string {
	name := trail[len(trail)-1]
	if cleared[name] {
		return nil
	}
	if first := slices.Index(trail, name); first < len(trail)-1 {
		return trail[first:]
	}
	for _, earlier := range c.Pipelines[name].After {
		if loop := c.findLoop(append(trail, earlier), cleared); loop != nil {
			return loop
		}
	}
	cleared[name] = true
	return nil
}
