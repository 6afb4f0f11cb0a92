package cmd

import (
	"encoding/json"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// escaped keeps a message, which may quote what others wrote, from driving the terminal. Its lines and tabs stay.
func escaped(message string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(message, string(utf8.RuneError)) {
		if r == '\n' || r == '\t' || strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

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
