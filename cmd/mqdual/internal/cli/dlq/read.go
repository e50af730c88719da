package dlq

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/pkg/dlq"
	"github.com/mqdual/mqdual/pkg/message"
)

// ReadOptions are those of `dlq list` and `dlq export`.
type ReadOptions struct {
	Selection
	// Cluster may be empty where only one is configured.
	Cluster, Output string
}

// reading is one run of a subcommand that only reads.
type reading struct {
	*base.Env
	Output         string
	cluster, group string
	filter         dlq.Filter
	zone           *time.Location
}

type showFunc func(*reading, context.Context, *dlq.DeadLetters) (dlq.Summary, error)

func runRead(ctx context.Context, env *base.Env, options ReadOptions, show showFunc) error {
	cfg, err := env.LoadConfig()
	if err != nil {
		return err
	}
	r := &reading{Env: env, Output: options.Output}
	r.zone, _, err = env.Zone(cfg)
	if err != nil {
		return err
	}
	r.group, r.filter, err = options.parse(r.zone)
	if err != nil {
		return err
	}
	settings, err := chooseCluster(cfg, options.Cluster)
	if err != nil {
		return err
	}
	r.cluster = settings.Name
	reader, err := cluster.NewReader(settings)
	if err != nil {
		return err
	}
	defer reader.Close()
	dead, err := dlq.Open(ctx, reader, r.group, r.filter)
	if err != nil {
		return err
	}
	summary, err := show(r, ctx, dead)
	for _, note := range slices.Concat(reader.Notes(), summary.Notes) {
		fmt.Fprintln(r.Err, r.Palette(r.Err).Warn(ui.Safe(note)))
	}
	return errors.Join(err, unreadLetters(r.cluster, summary))
}

func chooseCluster(cfg *config.Config, name string) (config.Cluster, error) {
	names := cfg.ClusterNames()
	switch {
	case len(names) == 0:
		return config.Cluster{}, config.ErrNoClusters
	case name == "" && len(names) > 1:
		return config.Cluster{}, config.Errorf("add --cluster with one of: %s", strings.Join(names, ", "))
	}
	return cfg.Cluster(cmp.Or(name, names[0]))
}

func unreadLetters(cluster string, summary dlq.Summary) error {
	if len(summary.Errors) == 0 {
		return nil
	}
	return fmt.Errorf("not every dead letter on cluster %s could be read:\n  %s", cluster, strings.Join(summary.Errors, "\n  "))
}

func (r *reading) list(ctx context.Context, dead *dlq.DeadLetters) (dlq.Summary, error) {
	listing, err := dead.List(ctx)
	if err != nil {
		return listing.Summary, err
	}
	if r.Output == "json" {
		err = ui.WriteJSON(r.Out, listing)
	} else {
		err = writeKinds(r.Out, r.Palette(r.Out), r.zone, listing.Kinds)
		r.writeTotal(listing.Summary)
	}
	if err == nil && slices.ContainsFunc(listing.Kinds, func(kind dlq.Kind) bool { return kind.Expires == nil }) {
		err = base.ExitIncomplete // A note says why.
	}
	return listing.Summary, err
}

func (r *reading) export(ctx context.Context, dead *dlq.DeadLetters) (dlq.Summary, error) {
	format := sink.JSON
	if r.Output == "table" {
		format = ui.AppendMessageLine
	}
	out := bufio.NewWriterSize(r.Out, 64<<10)
	summary, err := dead.Export(ctx, func(m *message.Message) error {
		_, err := out.Write(append(format(m, out.AvailableBuffer()), '\n'))
		return err
	})
	err = cmp.Or(err, out.Flush())
	if err == nil {
		r.writeTotal(summary)
	}
	return summary, err
}

func (r *reading) writeTotal(summary dlq.Summary) {
	if !summary.Complete && summary.Selected == 0 {
		if len(summary.Covered) > 0 {
			fmt.Fprintf(r.Err, "None was found on %s.\n", ui.Safe(words.List(summary.Covered)))
		}
		return
	}
	total := words.Count(summary.Selected, "dead letter")
	if !summary.Complete {
		total = "At least " + total
	}
	total += fmt.Sprintf(" of group %s on %s", r.group, r.cluster)
	if len(summary.Covered) > 0 {
		total += ", on " + words.List(summary.Covered)
	}
	if filter := describeFilter(r.filter); filter != "" {
		total += " (" + filter + ")"
	}
	if summary.RedrivenBefore > 0 {
		total += fmt.Sprintf(", without %s redriven before (--all includes them)", words.Count(summary.RedrivenBefore, "letter"))
	}
	fmt.Fprintln(r.Err, ui.Safe(total)+".")
}
