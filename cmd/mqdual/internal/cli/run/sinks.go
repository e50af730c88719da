package run

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	redislog "github.com/redis/go-redis/v9/logging"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/bridge"
	"github.com/mqdual/mqdual/pkg/consume/dedupe"
	"github.com/mqdual/mqdual/pkg/consume/dedupe/redisstore"
	"github.com/mqdual/mqdual/pkg/consume/sink"
	"github.com/mqdual/mqdual/pkg/consume/sink/sqlsink"
)

// addDelivery gives the config's consumer of that name a sink of its own, which opens nothing yet.
func (b consumerBuilder) addDelivery(cfg *config.Config, name string, consumer *consume.Consumer) error {
	declared := cfg.Consumers[name]
	logger := b.logger.With("cluster", consumer.Cluster.Name, "consumer", consumer.Name)
	consumer.Purpose = declared.Sink.Kind()
	if err := b.addSink(cfg, declared.Sink, consumer, logger); err != nil {
		return cfg.ErrorAt(err, "consumers", name, "sink", consumer.Purpose)
	}
	if !declared.Deduplicates() {
		return nil
	}
	store, err := b.dedupeStore(*declared.Dedupe, consumer)
	if err = cmp.Or(checkScope(cfg, *declared.Dedupe), err); err == nil {
		consumer.Sink, err = dedupe.New(consumer.Sink, store, *declared.Dedupe, logger)
	}
	return cfg.ErrorAt(err, "consumers", name, "dedupe")
}

// addSink also fills in the batch size and concurrency that suit each kind.
func (b consumerBuilder) addSink(cfg *config.Config, settings *config.Sink, consumer *consume.Consumer, logger *slog.Logger) (err error) {
	var batch, concurrency int
	// A database driver or a bridge may still read a message after a call that timed out.
	consumer.SinkKeepsNothing = slices.Contains([]string{"stdout", "file", "http", "exec"}, settings.Kind())
	switch settings.Kind() {
	case "file":
		batch, concurrency = 512, 8 // Many lines share each sync.
		consumer.Sink, err = sink.NewFile(*settings.File)
	case "http":
		batch = 1 // An endpoint that expects one message would drop the other lines.
		consumer.Sink, err = sink.NewHTTP(*settings.HTTP)
	case "exec":
		batch, concurrency = 64, 4 // Each is a process.
		consumer.Sink, err = sink.NewExec(*settings.Exec, consumer.Order, logger)
	case "sql":
		batch, concurrency = 256, 4 // Each is a connection.
		consumer.Sink, err = sqlsink.New(*settings.SQL)
	case "rocketmq":
		var target config.Cluster
		if target, err = cfg.Cluster(cmp.Or(settings.RocketMQ.Cluster, consumer.Cluster.Name)); err == nil {
			err = bridge.Attach(consumer, target, settings.RocketMQ.Topic, logger)
		}
	default:
		b.useStdout(consumer)
	}
	consumer.Batch, consumer.Concurrency = cmp.Or(consumer.Batch, batch), cmp.Or(consumer.Concurrency, concurrency)
	return err
}

// embeddedStores are the stores of a run by their paths. Consumers of one scope must use the same
// one, to hold back each other's repeats.
type embeddedStores map[string]*dedupe.Embedded

func (b consumerBuilder) dedupeStore(settings config.Dedupe, consumer *consume.Consumer) (dedupe.Store, error) {
	scope := cmp.Or(settings.Scope, dedupe.PrivateScope(consumer.Cluster, consumer.Group))
	if settings.Redis != "" {
		redislog.Disable() // It would repeat, around our log, the errors that it returns.
		return redisstore.New(settings.Redis, scope)
	}
	if settings.Dir == "" {
		state, err := change.FindState(b.env.Getenv)
		if err != nil {
			return nil, errors.New("there is no home folder for the store; set dir, or MQDUAL_STATE")
		}
		settings.Dir = filepath.Join(string(state), "dedupe")
	}
	path := filepath.Join(settings.Dir, scope+".keys")
	if b.stores[path] == nil {
		b.stores[path] = dedupe.NewEmbedded(path)
	}
	return b.stores[path], nil
}

// checkScope refuses consumers that name one scope but would not recognise each other's keys.
func checkScope(cfg *config.Config, own config.Dedupe) error {
	own = own.WithDefaults()
	for _, name := range cfg.ConsumerNames() {
		declared := cfg.Consumers[name]
		if own.Scope == "" || !declared.Deduplicates() || declared.Dedupe.Scope != own.Scope {
			continue
		}
		other, differs := declared.Dedupe.WithDefaults(), ""
		switch {
		case other.Redis != own.Redis || filepath.Clean(other.Dir) != filepath.Clean(own.Dir):
			differs = "store (redis or dir)"
		case other.TTL != own.TTL:
			differs = "ttl"
		case (other.KeyName() == "id") != (own.KeyName() == "id"):
			differs = "key"
		default:
			continue
		}
		return fmt.Errorf("consumer %s shares the scope %s, but has another %s; give both the same", name, own.Scope, differs)
	}
	return nil
}
