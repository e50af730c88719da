// Package dlq is `mqdual dlq`, which lists, exports and redrives dead letters.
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

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/pkg/dlq"
	"github.com/mqdual/mqdual/pkg/message"
)

// dlqRun is one of dlq's subcommands: its flags, and what open makes of them.
type dlqRun struct {
	*base.Env
	write.Flags
	group, from, to, output string
	filter                  dlq.Filter

	config *config.Config
	zone   *time.Location
}

// Command is `mqdual dlq`.
func Command(env *base.Env) *cobra.Command {
	command := &cobra.Command{
		Use:   "dlq",
		Short: "List, export and redrive a group's dead letters",
		Example: `  mqdual dlq list --cluster orders -g billing
  mqdual dlq export --cluster orders -g billing > dead.jsonl
  mqdual dlq redrive --cluster orders -g billing --tag PAID --execute`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return config.Errorf("choose one of list, export and redrive\nSee 'mqdual dlq --help'.")
		},
	}
	command.AddCommand(dlqListCommand(env), dlqExportCommand(env), dlqRedriveCommand(env))
	return command
}

func dlqListCommand(env *base.Env) *cobra.Command {
	r := &dlqRun{Env: env}
	command := &cobra.Command{
		Use:   "list --cluster NAME -g GROUP",
		Short: "Count the dead letters by original topic and tag, and say when they will be deleted",
		Example: `  mqdual dlq list --cluster orders -g billing
  mqdual dlq list --cluster orders -g billing --from -2h -o json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return r.look(command, r.list) },
	}
	r.addLookFlags(command)
	base.AddOutputFlag(command, &r.output, "table", "json")
	return command
}

func dlqExportCommand(env *base.Env) *cobra.Command {
	r := &dlqRun{Env: env}
	command := &cobra.Command{
		Use:   "export --cluster NAME -g GROUP",
		Short: "Write the dead letters as JSON lines",
		Example: `  mqdual dlq export --cluster orders -g billing > dead.jsonl
  mqdual dlq export --cluster orders -g billing -t PAYMENTS --limit 5 -o table`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return r.look(command, r.export) },
	}
	r.addLookFlags(command)
	base.AddOutputFlag(command, &r.output, "json", "table")
	return command
}

func (r *dlqRun) addLookFlags(command *cobra.Command) {
	command.Flags().Var(base.OnceFlag(&r.Cluster), "cluster", "the cluster's `NAME`, where there are several")
	command.Flags().BoolVar(&r.filter.Redriven, "all", false, "also those that have been redriven")
	r.addFilterFlags(command)
}

func (r *dlqRun) addFilterFlags(command *cobra.Command) {
	set := command.Flags()
	set.VarP(base.OnceFlag(&r.group), "group", "g", "the consumer `GROUP`")
	set.StringSliceVarP(&r.filter.Topics, "topic", "t", nil, "only those from this original `TOPIC`; repeatable")
	set.StringArrayVar(&r.filter.Tags, "tag", nil, "only those with this `TAG`, or one of 'A || B'; repeatable")
	set.StringSliceVar(&r.filter.IDs, "id", nil, "only the message with this `ID`; repeatable")
	set.Var(base.OnceFlag(&r.from), "from", "only those that died at or after this `TIME`, such as -2h")
	set.Var(base.OnceFlag(&r.to), "to", "only those that died before this `TIME`")
	set.Int64Var(&r.filter.Limit, "limit", 0, "only the first `N`")
}

// open checks the flags and the config, and contacts nothing.
func (r *dlqRun) open(command *cobra.Command) (err error) {
	given := command.Flags().Changed
	if r.group == "" {
		return config.Errorf("name the group with -g; 'mqdual lag' shows which groups have dead letters")
	}
	if err := config.CheckTopicName("", r.group); err != nil {
		return config.Errorf("-g: %q is not a group's name", r.group)
	}
	r.group = strings.TrimPrefix(r.group, cluster.DeadLetterPrefix)
	r.filter.Tags = message.ParseTags(strings.Join(r.filter.Tags, "||")).Tags
	// An unset variable in a script must not widen the selection to everything.
	for _, flag := range []struct {
		name   string
		values []string
	}{{"topic", r.filter.Topics}, {"tag", r.filter.Tags}, {"id", r.filter.IDs}, {"from", []string{r.from}}, {"to", []string{r.to}}} {
		if given(flag.name) && (len(flag.values) == 0 || slices.Contains(flag.values, "")) {
			return config.Errorf("--%s names nothing; give it a value, or leave it out to select all", flag.name)
		}
	}
	if given("limit") && r.filter.Limit < 1 {
		return config.Errorf("--limit must be 1 or more; leave it out to select all")
	}
	if r.config, err = r.LoadConfig(); err != nil {
		return err
	}
	if r.zone, _, err = r.Zone(r.config); err != nil {
		return err
	}
	var fromErr, toErr error
	r.filter.From, fromErr = r.parseBound("--from", r.from)
	r.filter.Until, toErr = r.parseBound("--to", r.to)
	if r.filter.From != nil && r.filter.Until != nil && !r.filter.From.Before(*r.filter.Until) {
		return config.Errorf("--from %s is not before --to %s", r.filter.From.Format(config.TimeLayout), r.filter.Until.Format(config.TimeLayout))
	}
	return cmp.Or(fromErr, toErr)
}

func (r *dlqRun) parseBound(flag, text string) (*time.Time, error) {
	if text == "" {
		return nil, nil
	}
	parsed, err := config.ParseTime(text, time.Now(), r.zone)
	if err != nil {
		return nil, config.Errorf("%s: %v", flag, err)
	}
	return &parsed.Time, nil
}

// look runs a subcommand that only reads.
func (r *dlqRun) look(command *cobra.Command, show func(context.Context, *dlq.Box) (dlq.Summary, error)) error {
	if err := r.open(command); err != nil {
		return err
	}
	if names := r.config.ClusterNames(); r.Cluster == "" && len(names) > 1 {
		return config.Errorf("add --cluster with one of: %s", strings.Join(names, ", "))
	} else if r.Cluster == "" && len(names) == 1 {
		r.Cluster = names[0]
	}
	clusters, err := base.SelectClusters(r.config, r.Cluster)
	if err != nil {
		return err
	}
	reader, err := cluster.NewReader(clusters[0])
	if err != nil {
		return err
	}
	defer reader.Close()
	box, err := dlq.Open(command.Context(), reader, r.group, r.filter)
	if err != nil {
		return err
	}
	summary, err := show(command.Context(), box)
	for _, note := range slices.Concat(reader.Notes(), summary.Notes) {
		fmt.Fprintln(r.Err, r.Palette(r.Err).Warn(ui.Safe(note)))
	}
	return errors.Join(err, r.unreadLetters(summary))
}

func (r *dlqRun) unreadLetters(summary dlq.Summary) error {
	if len(summary.Errors) == 0 {
		return nil
	}
	return fmt.Errorf("not every dead letter on cluster %s could be read:\n  %s", r.Cluster, strings.Join(summary.Errors, "\n  "))
}

func (r *dlqRun) list(ctx context.Context, box *dlq.Box) (dlq.Summary, error) {
	listing, err := box.List(ctx)
	if err != nil {
		return listing.Summary, err
	}
	if r.output == "json" {
		err = ui.WriteJSON(r.Out, listing)
	} else if err = r.writeKinds(r.Out, listing.Kinds); err == nil {
		r.writeTotal(listing.Summary)
	}
	if err == nil && slices.ContainsFunc(listing.Kinds, func(kind dlq.Kind) bool { return kind.Expires == nil }) {
		err = base.ExitIncomplete // A note says why.
	}
	return listing.Summary, err
}

func (r *dlqRun) export(ctx context.Context, box *dlq.Box) (dlq.Summary, error) {
	format := sink.JSON
	if r.output == "table" {
		format = ui.AppendMessageLine
	}
	out := bufio.NewWriterSize(r.Out, 64<<10)
	summary, err := box.Export(ctx, func(m *message.Message) error {
		_, err := out.Write(append(format(m, out.AvailableBuffer()), '\n'))
		return err
	})
	if err = cmp.Or(err, out.Flush()); err == nil {
		r.writeTotal(summary)
	}
	return summary, err
}

func (r *dlqRun) writeTotal(summary dlq.Summary) {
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
	total += fmt.Sprintf(" of group %s on %s", r.group, r.Cluster)
	if len(summary.Covered) > 0 {
		total += ", on " + words.List(summary.Covered)
	}
	if filter := r.describeFilter(); filter != "" {
		total += " (" + filter + ")"
	}
	if summary.RedrivenBefore > 0 {
		total += fmt.Sprintf(", without %s redriven before (--all includes them)", words.Count(summary.RedrivenBefore, "letter"))
	}
	fmt.Fprintln(r.Err, ui.Safe(total)+".")
}
