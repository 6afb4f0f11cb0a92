package cmd

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"lifeboat/connectors"
	"lifeboat/internal/config"
)

func init() { register(connectorsCommand) }

// A connectorInfo is a connector as users see it.
type connectorInfo struct {
	Name      string           `json:"name"`
	Role      connectors.Role  `json:"role"`
	Summary   string           `json:"summary"`
	Guarantee string           `json:"guarantee,omitempty"`
	Settings  []config.Setting `json:"settings"`
}

func describeConnectors() (all []connectorInfo, names []string) {
	for _, spec := range connectors.Registered() {
		all = append(all, connectorInfo{spec.Name, spec.Role, spec.Summary, spec.Guarantee, config.Describe(spec.Config())})
		names = append(names, spec.Name)
	}
	roles := []connectors.Role{connectors.SourceRole, connectors.SinkRole, connectors.ProcessorRole}
	slices.SortStableFunc(all, func(a, b connectorInfo) int { return slices.Index(roles, a.Role) - slices.Index(roles, b.Role) })
	return all, slices.Compact(names)
}

func connectorsCommand(a *app) *cobra.Command {
	var schema bool
	all, names := describeConnectors()
	cmd := &cobra.Command{
		Use:       "connectors [NAME]",
		Short:     "List the connectors, or show one's settings and delivery guarantee",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			switch {
			case schema:
				a.json = true
				return a.print(config.JSONSchema(), nil)
			case len(args) == 0:
				return a.print(all, func(w io.Writer) { listConnectors(w, all) })
			}
			named := slices.DeleteFunc(all, func(c connectorInfo) bool { return !strings.EqualFold(c.Name, args[0]) })
			if len(named) == 0 {
				return usagef("unknown connector %q; %s", args[0], config.Suggest(args[0], names))
			}
			return a.print(named, func(w io.Writer) { showConnectors(w, named) })
		},
	}
	cmd.Flags().BoolVar(&schema, "schema", false, "print the JSON Schema of a config, for editors")
	a.jsonFlag(cmd)
	return cmd
}

func listConnectors(w io.Writer, all []connectorInfo) {
	fmt.Fprintln(w, "TYPE\tROLE\tWHAT IT DOES")
	for _, c := range all {
		fmt.Fprintf(w, "%s\t%s\t%s\n", c.Name, c.Role, c.Summary)
	}
}

func showConnectors(w io.Writer, named []connectorInfo) {
	for i, c := range named {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s %s\n", c.Name, c.Role)
		wrap(w, "  ", c.Summary)
		if c.Guarantee != "" {
			wrap(w, "  ", "Delivery: "+c.Guarantee)
		}
		fmt.Fprintln(w)
		for _, s := range c.Settings {
			traits := s.Type
			if s.Required {
				traits += "; required"
			} else if s.Default != "" {
				traits += "; default " + s.Default
			}
			fmt.Fprintf(w, "  %s (%s)\n", s.Key, traits)
			wrap(w, "      ", s.Doc)
		}
	}
}

func wrap(w io.Writer, indent, text string) {
	const width = 80
	line := indent
	for word := range strings.FieldsSeq(text) {
		if len(line)+len(word) > width && line != indent {
			fmt.Fprintln(w, strings.TrimRight(line, " "))
			line = indent
		}
		line += word + " "
	}
	fmt.Fprintln(w, strings.TrimRight(line, " "))
}
