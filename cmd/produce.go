package cmd

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"lifeboat/internal/progress"
	"lifeboat/internal/tap"
)

func init() { register(produceCommand) }

func produceCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "produce TOPIC",
		Short:   "Write the lines of standard input to a topic",
		Example: "  echo 'alice:hello' | lifeboat produce greetings --key-separator :",
		Args:    cobra.ExactArgs(1),
	}
	c := a.clusterFlags(cmd)
	var producer tap.Producer
	formatFlags(cmd, &producer.Format)
	cmd.Flags().Int32Var(&producer.Partition, "partition", -1, "the partition to write to, or -1 to choose by key as the Java client does")
	headers := cmd.Flags().StringArray("header", nil, "a header for every record, as `KEY=VALUE`; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		producer.Topic, producer.Format.JSON = args[0], a.json
		err := pairs("header", "KEY=VALUE", *headers, func(key, value string) {
			producer.Headers = append(producer.Headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
		})
		if err != nil {
			return err
		}
		cluster, err := a.cluster(c.brokers)
		if err != nil {
			return err
		}
		written, err := producer.Run(cmd.Context(), cluster, cmd.InOrStdin())
		fmt.Fprintf(a.display, "wrote %s to %s\n", progress.Count(written, "record"), plain(producer.Topic))
		return err
	}
	return cmd
}

// formatFlags adds what produce and consume share.
func formatFlags(cmd *cobra.Command, format *tap.Format) {
	cmd.Flags().StringVar(&format.KeySeparator, "key-separator", "", "the `text` between a line's key and its value; without it a line is only a value")
	cmd.Flags().Lookup("json").Usage = "one JSON object a line, with key, value, headers and timestamp"
	cmd.MarkFlagsMutuallyExclusive("json", "key-separator")
}
