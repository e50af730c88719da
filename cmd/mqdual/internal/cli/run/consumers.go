package run

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/sink"
)

// notInNames matches what a cluster's name may hold, such as an address's dots, but a group's may not.
var notInNames = regexp.MustCompile(`[.:\[\]]`)

// applyRunFlags replaces the config's consumers with one per cluster, where -g asks for that.
func applyRunFlags(cfg *config.Config, flags runFlags) error {
	switch {
	case flags.group == "" && (len(flags.topics) > 0 || flags.filter != "" || flags.from != "" || flags.rate != 0):
		return config.Errorf("-t, --filter, --from and --rate need -g; name a group of your own, as in -g 'audit_{cluster}'")
	case flags.group == "" && len(cfg.Consumers) == 0:
		return config.Errorf("no consumer is configured; give -g GROUP -t TOPIC, or list consumers in mqdual.yaml")
	case flags.group == "":
		return nil
	case len(flags.topics) == 0:
		return config.Errorf("-g needs -t TOPIC")
	case len(flags.only) > 0:
		return config.Errorf("--only picks consumers of the config, which -g replaces; give one or the other")
	}
	clusters, err := base.SelectClusters(cfg)
	if err != nil {
		return err
	}
	consumers := map[string]config.Consumer{}
	for _, cluster := range clusters {
		consumer := config.Consumer{Cluster: cluster.Name, Topics: map[string]string{}, From: flags.from, Tuning: config.Tuning{Rate: flags.rate}}
		consumer.Group = strings.NewReplacer("{cluster}", notInNames.ReplaceAllString(cluster.Name, "_"), "{env}", cluster.Env).Replace(flags.group)
		for _, topic := range flags.topics {
			consumer.Topics[topic] = flags.filter
		}
		if err := consumer.Validate(cluster.Namespace); err != nil {
			return config.Errorf("%v", err)
		}
		consumers[cluster.Name] = consumer
	}
	cfg.UseConsumers(consumers)
	return nil
}

// consumerBuilder turns a config into consumers, contacting nothing.
type consumerBuilder struct {
	env    *base.Env
	flags  runFlags
	stdout *sink.Lines
	logger *slog.Logger
	// stores outlast a reload, where the builder is made with them.
	stores embeddedStores
}

func (b consumerBuilder) build(cfg *config.Config) ([]consume.Consumer, error) {
	if b.stores == nil {
		b.stores = embeddedStores{}
	}
	names := cfg.ConsumerNames()
	if len(b.flags.only) > 0 {
		names = slices.Compact(slices.Sorted(slices.Values(b.flags.only)))
	}
	consumers := make([]consume.Consumer, len(names))
	for i, name := range names {
		var err error
		if consumers[i], err = b.buildOne(cfg, name); err != nil {
			return nil, err
		}
	}
	return consumers, nil
}

func (b consumerBuilder) buildOne(cfg *config.Config, name string) (consume.Consumer, error) {
	declared, err := cfg.Consumer(name)
	if err != nil {
		return consume.Consumer{}, err
	}
	consumer := consume.Consumer{
		Name: name, Group: declared.Group, Topics: declared.Topics, Tuning: declared.Tuning, Timeout: consume.NoTimeout,
		Join: declared.Join || b.flags.join, ChangeSubscription: b.flags.changeSubscription,
	}
	if consumer.Cluster, err = cfg.Cluster(declared.Cluster); err != nil {
		return consumer, err
	}
	zone, _, err := b.env.Zone(cfg)
	if err != nil {
		return consumer, err
	}
	consumer.From, err = config.ParseStart(declared.From, time.Now(), zone)
	if b.flags.group != "" {
		// Copies that call the cluster by different names are still copies.
		consumer.Name = declared.Group
		if err != nil {
			return consumer, config.Errorf("--from: %v", err)
		}
	}
	if err != nil {
		return consumer, cfg.ErrorAt(err, "consumers", name, "from")
	}
	err = b.addDelivery(cfg, name, &consumer)
	return consumer, err
}

func (b consumerBuilder) useStdout(consumer *consume.Consumer) {
	consumer.Sink = b.stdout
	if consumer.Concurrency == 0 {
		consumer.Concurrency = 1 // One stream takes one write at a time, and so each queue prints in order.
	}
	if ui.IsTerminal(b.env.Out) && !slices.Contains(b.flags.confirm, consumer.Group) {
		group, cluster := consumer.Group, consumer.Cluster.Name
		consumer.Approve = func(ctx context.Context) error {
			return b.stdout.Paused(func() error { return confirmPrinting(ctx, b.env, cluster, group) })
		}
	}
}

// confirmPrinting stops a look at a topic from using up a service's messages.
func confirmPrinting(ctx context.Context, env *base.Env, cluster, group string) error {
	danger := fmt.Sprintf("group %s on cluster %s already has offsets, so a service may rely on it. Messages printed here count as consumed.", group, cluster)
	refusal := &change.Refusal{Reason: danger, Next: "Use a group of your own, or add --confirm " + group + "."}
	if !env.CanPrompt() {
		return refusal
	}
	typed, err := env.Prompt(ctx, "The "+ui.Safe(danger)+"\nType the group's name to go on: ")
	if err == nil && typed != group {
		refusal.Reason = fmt.Sprintf("%q is not the group's name, %s.", typed, group)
		return refusal
	}
	return err
}
