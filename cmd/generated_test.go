package cmd

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"lifeboat/internal/config"
)

var updateGenerated = flag.Bool("generate", false, "write the reference page and the JSON Schema from the config structs")

// TestGenerated keeps the reference page and the JSON Schema in step with the structs.
func TestGenerated(t *testing.T) {
	schema, err := json.MarshalIndent(config.JSONSchema(), "", " ")
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{"../docs/reference.md": referencePage(t), "../configs/lifeboat.schema.json": string(schema) + "\n"} {
		if *updateGenerated {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); err != nil || string(got) != want {
			t.Errorf("%s is out of date; run: go test ./cmd -run TestGenerated -generate", path)
		}
	}
}

func referencePage(t *testing.T) string {
	var page strings.Builder
	page.WriteString(`# Settings reference

Every setting of a config. [configuration.md](configuration.md) explains the syntax, and
` + "`lifeboat connectors NAME`" + ` prints a connector's part of this page.

<!-- Written from the config structs by: go test ./cmd -run TestGenerated -generate -->

## The config
`)
	cell := strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "__", `\_\_`).Replace
	table := func(settings []config.Setting) {
		if len(settings) > 0 {
			page.WriteString("\n| Setting | Type | Default | Meaning |\n| --- | --- | --- | --- |\n")
		}
		for _, s := range settings {
			if s.Doc == "" {
				t.Errorf("the setting %s has no doc tag", s.Key)
			}
			if s.Required {
				s.Default = "required"
			} else if s.Default != "" {
				s.Default = "`" + s.Default + "`"
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", s.Key, s.Type, s.Default, cell(s.Doc))
		}
	}
	var defaults config.Config
	defaults.Defaults()
	table(config.Describe(&defaults))
	all, _ := describeConnectors()
	for _, c := range all {
		fmt.Fprintf(&page, "\n## %s %s\n\n%s\n", c.Name, c.Role, cell(c.Summary))
		if c.Guarantee != "" {
			fmt.Fprintf(&page, "\nDelivery: %s\n", cell(c.Guarantee))
		}
		table(c.Settings)
	}
	return page.String()
}
