package cmd

import (
	"encoding/json"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// jsonFlag adds --json, which print obeys.
func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print the result as JSON")
}

// print writes a command's result: value under --json, and otherwise whatever
// text writes, with tab-separated cells lined up in columns.
func (a *app) print(value any, text func(w io.Writer)) error {
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	text(table)
	return table.Flush()
}
