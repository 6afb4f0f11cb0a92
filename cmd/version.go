package cmd

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func init() { register(versionCommand) }

// release is set by packaging/build.sh.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" && info.Main.Version != "" {
		return info.Main.Version
	} else if release == "" {
		return "(devel)"
	}
	return release
}

func versionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.print(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform}, func(w io.Writer) {
				fmt.Fprintf(w, "lifeboat %s (%s, %s)\n", version(), runtime.Version(), platform)
			})
		},
	}
	a.jsonFlag(cmd)
	return cmd
}
