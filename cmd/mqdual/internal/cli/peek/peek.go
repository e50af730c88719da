// Package peek is `mqdual peek`, which shows messages without consuming them.
package peek

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/pkg/peek"
)

// peekRun is one run of `mqdual peek`.
type peekRun struct {
	*base.Env
	peek.Query
	clusterNames, queues     []string
	from, to, filter, format string
	offset                   int64

	// mu keeps the clusters' lines whole.
	mu   sync.Mutex
	out  *bufio.Writer
	line []byte
}

// Command is `mqdual peek`.
func Command(env *base.Env) *cobra.Command {
	r := &peekRun{Env: env}
	command := &cobra.Command{
		Use:   "peek",
		Short: "Show messages by key, id, time or offset, without consuming them",
		Long: `Show a topic's messages on all clusters at once, by default the newest. It joins no group
and moves no offset. With -g, each message says whether that group has passed it.

Exit 3 means that something could not be read, so a message may be there all the same.`,
		Example: `  mqdual peek -t ORDERS                          # the newest 20
  mqdual peek -t ORDERS --key o-1042 -g billing  # has billing passed this order?
  mqdual peek -t ORDERS --id 7F000001A1B218B4AAC2000001F40000 -o json
  mqdual peek -t ORDERS --from '2027-01-02 10:00' --limit 100
  mqdual peek --cluster orders -t ORDERS --queue broker-a:3 --offset 1200 --limit 1
  mqdual peek -t ORDERS --filter REFUNDED --follow`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return r.run(command.Context(), command.Flags().Changed)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&r.clusterNames, "cluster", nil, "only the cluster `NAME`; repeatable")
	flags.StringVarP(&r.Topic, "topic", "t", "", "the `TOPIC`")
	flags.StringVar(&r.Key, "key", "", "the messages that have this business `KEY`")
	flags.StringVar(&r.ID, "id", "", "the messages that have this `ID` or offset id")
	flags.BoolVar(&r.Scan, "scan", false, "with --key or --id: read the queues instead of the broker's index")
	flags.StringVar(&r.from, "from", "", "begin at `START`: earliest, latest or a time")
	flags.StringVar(&r.to, "to", "", "stop at this `TIME`")
	flags.StringSliceVar(&r.queues, "queue", nil, "only this queue, as `BROKER:ID`; repeatable")
	flags.Int64Var(&r.offset, "offset", 0, "begin at offset `N` of each queue")
	flags.StringVar(&r.filter, "filter", "", "only these `TAGS`, as 'A || B'")
	flags.IntVar(&r.Limit, "limit", 20, "show at most `N` messages per cluster; 0, and the default with --follow, is all")
	flags.BoolVar(&r.Follow, "follow", false, "go on with new messages until interrupted")
	flags.StringVarP(&r.Group, "group", "g", "", "say whether this `GROUP` has passed each message")
	base.AddOutputFlag(command, &r.format, "table", "json")
	return command
}

func (r *peekRun) checkFlags(given func(flag string) bool) error {
	for _, pair := range [][2]string{{"key", "id"}, {"from", "offset"}, {"to", "follow"}} {
		if given(pair[0]) && given(pair[1]) {
			return config.Errorf("--%s and --%s do not go together; leave one out", pair[0], pair[1])
		}
	}
	r.Key, r.ID = strings.TrimSpace(r.Key), strings.TrimSpace(r.ID)
	switch {
	case r.Topic == "":
		return config.Errorf("name a topic with -t")
	case strings.Contains(r.Key, " "):
		return config.Errorf("--key %q holds a space, which separates keys in RocketMQ; give one of them", r.Key)
	case r.Limit < 0 || r.offset < 0:
		return config.Errorf("--limit and --offset must not be negative")
	case r.Scan && !given("key") && !given("id"):
		return config.Errorf("--scan needs --key or --id")
	}
	return base.RefuseEmpty(given, map[string]string{
		"key": r.Key, "id": r.ID, "from": r.from, "to": r.to, "group": r.Group, "filter": r.filter,
		"cluster": strings.Join(r.clusterNames, ""), "queue": strings.Join(r.queues, ""),
	})
}

func (r *peekRun) buildQuery(given func(flag string) bool) (err error) {
	now := time.Now()
	if given("offset") {
		r.Offset = &r.offset
	}
	if r.Follow && !given("limit") {
		r.Limit = 0
	}
	if given("from") {
		start, err := config.ParseStart(r.from, now, r.Query.Zone)
		if err != nil {
			return config.Errorf("--from: %v", err)
		}
		if r.From = &start; start.Latest() && !r.Follow {
			r.From = nil // Nothing comes after the end, so the newest are meant.
		}
	}
	if given("to") {
		to, err := config.ParseTime(r.to, now, r.Query.Zone)
		if err != nil {
			return config.Errorf("--to: %v", err)
		}
		if r.To = to.Time; r.From != nil && !r.To.After(r.From.Time) {
			return config.Errorf("--to %s is not after --from %s", r.To.Format(config.TimeLayout), r.From)
		}
	}
	for _, text := range r.queues {
		broker, id, err := base.ParseQueueFlag(text)
		if err != nil {
			return err
		}
		if queue := (cluster.Queue{Topic: r.Topic, BrokerName: broker, QueueId: id}); !slices.Contains(r.Queues, queue) {
			r.Queues = append(r.Queues, queue)
		}
	}
	r.Filter, err = base.ParseTagFilter(r.filter)
	return err
}

func (r *peekRun) run(ctx context.Context, given func(flag string) bool) error {
	if err := r.checkFlags(given); err != nil {
		return err
	}
	cfg, err := r.LoadConfig()
	if err != nil {
		return err
	}
	if r.Query.Zone, _, err = r.Env.Zone(cfg); err != nil {
		return err
	}
	if err := r.buildQuery(given); err != nil {
		return err
	}
	clusters, err := base.SelectClusters(cfg, slices.Compact(slices.Sorted(slices.Values(r.clusterNames)))...)
	if err != nil {
		return err
	}
	readers := make([]*cluster.Reader, len(clusters))
	for i, c := range clusters {
		if readers[i], err = cluster.NewReader(c); err != nil {
			return err
		}
		defer readers[i].Close()
	}
	if r.From != nil && !r.From.Time.IsZero() {
		fmt.Fprintln(r.Err, "From", r.From)
	}
	if !r.To.IsZero() {
		fmt.Fprintln(r.Err, "Up to", r.To.Format(config.TimeLayout))
	}

	results, err := r.readAll(ctx, readers)
	if ctx.Err() != nil && !r.Follow {
		return errors.New("interrupted before all was read")
	}
	if err != nil {
		return err
	}
	return r.conclude(ctx, readers, results)
}

func (r *peekRun) readAll(ctx context.Context, readers []*cluster.Reader) ([]peek.Result, error) {
	r.out = bufio.NewWriterSize(r.Out, 64<<10)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Lines are written in blocks, but none waits long for a slow queue or the next message.
	var flusher sync.WaitGroup
	flusher.Go(func() {
		for cluster.Sleep(ctx, 20*time.Millisecond) == nil && r.flush() == nil {
			continue
		}
		stop()
	})
	results := make([]peek.Result, len(readers))
	var clusters sync.WaitGroup
	for i, reader := range readers {
		clusters.Go(func() {
			name, colours := reader.Config().Name, r.Palette(r.Err)
			// Read fails only when it is interrupted or the output breaks, and both show below.
			results[i], _ = peek.Read(ctx, reader, r.Query, peek.Observer{
				Message: r.write,
				Problem: func(err error) { r.tell(colours.Bad("error:"), name, err.Error()) },
				Note:    func(text string) { r.tell("note:", name, text) },
			})
			if results[i].More && !r.Follow {
				r.tell("note:", name, "there are more than "+words.Count(r.Limit, "message")+"; raise --limit, or set it to 0")
			}
		})
	}
	clusters.Wait()
	stop()
	flusher.Wait()
	return results, r.flush()
}

func (r *peekRun) flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.out.Flush()
}

func (r *peekRun) tell(kind, clusterName, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.out.Flush() // The writer keeps its error.
	fmt.Fprintf(r.Err, "%s %s: %s\n", kind, ui.Safe(clusterName), ui.SafeLines(text))
}

func (r *peekRun) write(m *message.Message, verdict *peek.Verdict) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	line := r.line[:0]
	switch {
	case r.format == "json" && verdict != nil:
		group, err := ui.MarshalJSON(verdict)
		if err != nil {
			return err
		}
		line = m.AppendJSON(line)
		line = fmt.Appendf(line[:len(line)-1], `,"group":%s}`, group)
	case r.format == "json":
		line = m.AppendJSON(line)
	case verdict != nil:
		line = ui.AppendMessageLine(m, fmt.Appendf(line, "%-13s  ", verdict.State))
	default:
		line = ui.AppendMessageLine(m, line)
	}
	line = append(line, '\n')
	r.line = line
	_, err := r.out.Write(line)
	return err
}

// conclude explains an empty answer, and sets the exit code.
func (r *peekRun) conclude(ctx context.Context, readers []*cluster.Reader, results []peek.Result) error {
	all := func(holds func(peek.Result) bool) bool {
		return !slices.ContainsFunc(results, func(result peek.Result) bool { return !holds(result) })
	}
	if all(func(result peek.Result) bool { return result.NoTopic }) {
		return cluster.NoSuchTopic(ctx, r.Topic, readers...)
	}
	for _, queue := range r.Queues {
		if all(func(result peek.Result) bool { return result.NoTopic || slices.Contains(result.NoQueue, queue) }) {
			return config.Errorf("there is no queue %s; a line of `mqdual peek -t %s` shows a queue's name", cluster.QueueName(queue), r.Topic)
		}
	}
	var verdict error
	for i, result := range results {
		switch name, brokers := readers[i].Config().Name, strings.Join(result.Brokers, ", "); {
		case result.Incomplete:
			verdict = base.ExitIncomplete
			r.tell("note:", name, "this is not all of "+r.Topic+"; it covers "+cmp.Or(brokers, "no broker"))
		case result.NoTopic:
			r.tell("note:", name, "it has no topic "+r.Topic)
		case result.Shown == 0 && !r.Follow:
			r.tell("note:", name, "no such message in "+r.Topic+" on "+cmp.Or(brokers, "the chosen queues"))
		case brokers != "":
			r.tell("note:", name, "read from "+brokers)
		}
	}
	return verdict
}
