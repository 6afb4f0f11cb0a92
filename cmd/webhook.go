package cmd

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"lifeboat/internal/config"
	"lifeboat/internal/engine"
	"lifeboat/internal/webhook"
)

const webhookVariable = "LIFEBOAT_WEBHOOK"

// A notifier tells a webhook what becomes of a command that nobody is watching.
type notifier struct {
	url        string          // --webhook
	configured *config.Webhook // the config's
	// restarted is set for a daemon, whose supervisor would repeat a failure to start every few seconds.
	restarted bool

	start  sync.Once
	sender *webhook.Sender
}

// webhookFlag adds --webhook.
func (a *app) webhookFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.notifier.url, "webhook", "", "a `URL` to tell of a failure; by default the config's webhook, or else $"+webhookVariable)
}

func notifies(cmd *cobra.Command) bool { return cmd.Flags().Lookup("webhook") != nil }

// findWebhook refuses a URL that cannot work now, and not on the night that it is needed.
func (a *app) findWebhook() error {
	if a.configFile != "" {
		if cfg, err := config.LoadClusters(a.configFile); err == nil { // the command itself reports a bad file
			a.notifier.configured = cfg.Webhook
		}
	}
	if hook := a.notifier.choose(a.notifier.configured); hook != nil && hook.Validate() != nil {
		return usagef("--webhook, or $%s, must be an http:// or https:// URL", webhookVariable)
	}
	return nil
}

func (n *notifier) choose(configured *config.Webhook) *config.Webhook {
	if url := cmp.Or(n.url, os.Getenv(webhookVariable)); n.url != "" || configured == nil && url != "" {
		return &config.Webhook{URL: url}
	}
	return configured
}

// notify is [engine.Process.Notify].
func (a *app) notify(configured *config.Webhook, notice engine.Notice) {
	n := &a.notifier
	if hook := n.choose(cmp.Or(configured, n.configured)); hook != nil {
		n.start.Do(func() { n.sender = webhook.Start(a.log) })
		n.sender.Send(hook, notice)
	}
}

// finishNotices tells of an error that no pipeline has told of, such as a cluster
// that was out of reach before one could start, and waits for the deliveries.
func (a *app) finishNotices(ctx context.Context, cmd *cobra.Command, err error) {
	if err != nil && err.Error() != "" && notifies(cmd) && !a.notifier.restarted {
		a.notify(nil, engine.Notice{Event: "failed", Pipeline: cmp.Or(a.pipeline.name, cmd.Name()), Time: time.Now(), Message: err.Error()})
	}
	if a.notifier.sender != nil {
		a.notifier.sender.Close(ctx)
	}
}
