// Package reset is `mqdual reset`, which moves a group's offsets.
package reset

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/write"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/offsets"
)

// newResetFlags are those that describe a new reset.
type newResetFlags struct {
	topics, queues  []string
	to, save        string
	execute, create bool
	overlap         base.DurationFlag
}

// Command is `mqdual reset`.
func Command(env *base.Env) *cobra.Command {
	var shared resetFlags
	flags := newResetFlags{overlap: base.DurationFlag(offsets.DefaultOverlap)}
	command := &cobra.Command{
		Use:   "reset --cluster NAME -g GROUP [-t TOPIC] --to TARGET",
		Short: "Move a group's offsets: previewed, confirmed, verified and undoable",
		Long: `Move a consumer group's offsets on one cluster.

Without --execute this is a preview, and writes nothing. With it, the old offsets go
to the journal first, and every queue is read back.

Targets:
  earliest             the oldest message that the broker still has
  latest, now          the end: skip the backlog
  TIME                 the first message stored at or after "2027-01-02 10:00", -2h, ...
  offset:N             that offset, in each selected queue
  shift:-N, shift:+N   N back or forward, in each selected queue
  group:OTHER          where another group is
  group:OTHER@CLUSTER  the time that a group on another cluster has reached
  file:PATH            the offsets in a broker's consumerOffset.json

Exit codes: 0 done, 2 bad usage, 3 could not read, 4 refused and nothing written,
5 written but not all of it confirmed.`,
		Example: `  # Preview a replay of the last two hours, then do it
  mqdual reset --cluster orders -g billing -t PAYMENTS --to -2h
  mqdual reset --cluster orders -g billing -t PAYMENTS --to -2h --execute

  # Skip a backlog from a runbook, while the consumers run
  mqdual reset --cluster orders -g billing -t PAYMENTS --to latest --online \
    --execute --confirm orders --allow-skip -o json > result.json

  # Step over one poison message
  mqdual reset --cluster orders -g billing -t PAYMENTS --queue broker-a:3 --to shift:+1 --execute

  # Take it back
  mqdual reset undo last --cluster orders`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return reset(env, command, &shared, flags) },
	}
	shared.add(command, "the consumer `GROUP`")
	shared.addBrokers(command)
	set := command.Flags()
	set.StringSliceVarP(&flags.topics, "topic", "t", nil, "a `TOPIC`; repeatable (default all that the group has offsets on)")
	set.StringSliceVar(&flags.queues, "queue", nil, "only this queue, as `BROKER:ID`; repeatable")
	set.Var(base.OnceFlag(&flags.to), "to", "the `TARGET`")
	set.StringVar(&flags.save, "save", "", "save the plan in `FILE`, for review and 'reset apply'")
	set.BoolVar(&flags.execute, "execute", false, "write the offsets, once confirmed")
	set.BoolVar(&flags.create, "create", false, "create the group if it does not exist")
	set.Var(&flags.overlap, "overlap", "how much earlier to start with group:OTHER@CLUSTER")
	base.AddOutputFlag(command, &shared.output, "table", "json")
	command.AddCommand(resetApplyCommand(env, &shared), resetResumeCommand(env, &shared), resetUndoCommand(env, &shared), resetHistoryCommand(env, &shared))
	return command
}

func reset(env *base.Env, command *cobra.Command, shared *resetFlags, flags newResetFlags) error {
	ctx := command.Context()
	session, err := openReset(env, command, shared)
	if err != nil {
		return err
	}
	defer session.close()
	request, err := session.request(flags)
	if err != nil {
		return err
	}
	elsewhere := request.Target.Cluster != "" && request.Target.Cluster != shared.Cluster
	if command.Flags().Changed("overlap") && !elsewhere {
		return config.Errorf("--overlap applies only to a group on another cluster, as in --to group:OTHER@CLUSTER; leave it out")
	}
	if err := session.connect(ctx, request.Group, flags.execute); err != nil {
		return err
	}
	if elsewhere {
		if request.Source, err = session.openSource(ctx, request.Target.Cluster); err != nil {
			return err
		}
		defer request.Source.Reader.Close()
		request.Bridges = session.config.BridgeGroups
	}
	plan, err := offsets.New(ctx, session.site, request)
	if err != nil {
		return err
	}
	session.noteDeduplication(&plan.Record)
	if flags.save != "" {
		if err := savePlan(flags.save, &plan.Record); err != nil {
			return err
		}
	}
	if flags.execute {
		return session.carryOut(ctx, plan)
	}
	return session.preview(ctx, plan, flags.save)
}

func (s *resetSession) request(flags newResetFlags) (offsets.Request, error) {
	request := offsets.Request{
		Options: s.flags.options, Group: s.flags.group, Topics: flags.topics,
		Create: flags.create, Overlap: time.Duration(flags.overlap), Zone: s.zone,
	}
	request.NoSpans = flags.execute && s.limits.Unattended
	switch {
	case request.Group == "":
		return request, config.Errorf("name the consumer group with -g")
	case flags.to == "":
		return request, config.Errorf("say where to go with --to: earliest, latest, a time such as -2h, or see 'mqdual reset --help'")
	case slices.Contains(flags.topics, ""):
		return request, config.Errorf("a -t is empty; name a topic")
	case config.IsSystemGroup(request.Group) || flags.create:
		if err := config.CheckGroupName(s.writer.Config().Namespace, request.Group); err != nil {
			return request, config.Errorf("-g: %v", err)
		}
	}
	for _, text := range flags.queues {
		broker, id, err := base.ParseQueueFlag(text)
		if err != nil {
			return request, err
		}
		request.Queues = append(request.Queues, offsets.QueueID{Broker: broker, ID: id})
	}
	var err error
	if request.Target, err = offsets.ParseTarget(flags.to, time.Now(), s.zone); err != nil {
		return request, config.Errorf("--to: %v", err)
	}
	return request, nil
}

// openSource opens the cluster of a group that is taken over from. The caller closes its reader.
func (s *resetSession) openSource(ctx context.Context, name string) (*offsets.Site, error) {
	settings, err := s.config.Cluster(name)
	if err != nil {
		return nil, err
	}
	var source offsets.Site
	if source.Reader, err = cluster.NewReader(settings); err != nil {
		return nil, err
	}
	if source.Identity, source.Notes, err = write.Identify(ctx, s.config, source.Reader); err != nil {
		source.Reader.Close()
		return nil, err
	}
	return &source, nil
}

// savePlan replaces only an earlier plan: any other file may be somebody's one record of a reset.
func savePlan(path string, plan *offsets.Record) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		if earlier, err := offsets.ReadRecord(path); err != nil || earlier.Status != offsets.Planned {
			return config.Errorf("--save: %s exists and is not a plan; choose another name", path)
		}
	}
	var text bytes.Buffer
	if err := errors.Join(ui.WriteJSON(&text, plan), os.WriteFile(path, text.Bytes(), 0o644)); err != nil {
		return config.Errorf("--save: %v", err)
	}
	return nil
}
