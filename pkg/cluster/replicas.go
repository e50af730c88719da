package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// A broker does not send offsets to its replicas. Each replica copies the master's offsets, topics
// and groups every 10 to 12 seconds (a plain 5.x slave every minute), over whatever it had.
const (
	// copyDuration is allowed for a copy that was read before the master's write, and is not yet applied.
	copyDuration = 500 * time.Millisecond
	// nextCopyWait covers two copies of a replica that can be elected.
	nextCopyWait = 25 * time.Second
	// Other failures are retried for three seconds. A killed replica is unregistered sooner.
	replicaRetries, replicaRetryPause = 12, 250 * time.Millisecond
	// plainSlaveWait bounds the one attempt on a slave that never takes over.
	plainSlaveWait = time.Second
)

// Replicate puts offsets that a broker's master has just taken on its replicas too. A nil error means
// that every registered replica that can take over has them, or what the group has committed since.
// It sends nothing for a broker without replicas. Otherwise it takes half a second, or up to 12
// where a 5.x replica has yet to learn of the topic. It needs no more rights than consuming does.
func (w *Writer) Replicate(ctx context.Context, broker Broker, group string, offsets map[Queue]int64) error {
	if len(broker.Slaves) == 0 || len(offsets) == 0 {
		return nil
	}
	started := time.Now()
	settings, err := w.Settings(ctx, broker)
	// Where the master does not say, its replicas must be taken to elect.
	elects := err != nil || settings.Elects

	// A replica may know some of the topics, and not yet the others.
	var topics []*replication
	for _, part := range splitByTopic(offsets) {
		topics = append(topics, &replication{Writer: w, master: broker, group: group, offsets: part, started: started, elects: elects})
	}
	return errors.Join(Map(broker.Slaves, func(address string) error {
		replica := Broker{Name: broker.Name, Master: address}
		return cmp.Or(Map(topics, func(r *replication) error {
			if elects || settings.SlaveActsAsMaster {
				return r.ensure(ctx, replica)
			}
			r.offer(ctx, replica)
			return nil
		})...)
	})...)
}

func splitByTopic(offsets map[Queue]int64) map[string]map[Queue]int64 {
	parts := map[string]map[Queue]int64{}
	for queue, offset := range offsets {
		if parts[queue.Topic] == nil {
			parts[queue.Topic] = map[Queue]int64{}
		}
		parts[queue.Topic][queue] = offset
	}
	return parts
}

// replication is one topic's part of Replicate. A replica is given as a Broker with its address for Master.
type replication struct {
	*Writer
	master  Broker
	group   string
	offsets map[Queue]int64
	started time.Time
	elects  bool
}

// offer serves the clients that read from a plain slave while its master is down. Nothing else depends on it.
func (r *replication) offer(ctx context.Context, replica Broker) {
	ctx, cancel := context.WithTimeout(ctx, plainSlaveWait)
	defer cancel()
	_ = r.write(ctx, replica) // The slave's own copy follows.
}

// ensure writes until the replica is seen to keep the offsets, or is no longer registered.
func (r *replication) ensure(ctx context.Context, replica Broker) error {
	for retries := 0; ; {
		err := r.writeAndCheck(ctx, replica)
		unknown := errors.Is(err, ErrNoTopic) || errors.Is(err, ErrNoGroup)
		// A slave that only acts as master serves nothing that it does not know, and is never elected.
		if err == nil || unknown && !r.elects || !unknown && r.unregistered(ctx, replica) {
			return nil
		}
		if !unknown {
			retries++
		}
		hopeless := errors.Is(err, ErrDenied) || errors.Is(err, errEarlierReset) || IsSilence(err)
		exhausted := retries > replicaRetries || time.Since(r.started) > nextCopyWait
		if hopeless || exhausted || Sleep(ctx, replicaRetryPause) != nil {
			return fmt.Errorf("a failover of %s to its replica %s could lose the offsets of %s: %w", replica.Name, replica.Master, r.group, err)
		}
	}
}

func (r *replication) writeAndCheck(ctx context.Context, replica Broker) error {
	if err := r.write(ctx, replica); err != nil {
		return err
	}
	if err := Sleep(ctx, copyDuration-time.Since(r.started)); err != nil {
		return err
	}
	return r.check(ctx, replica)
}

func (r *replication) write(ctx context.Context, replica Broker) error {
	err := r.commitAll(ctx, replica)
	if !errors.Is(err, ErrNoGroup) {
		return err
	}
	// A broker that creates groups at all does so when somebody leaves one. The next copy brings its settings.
	leave := request{code: wire.Unregister, fields: wire.Fields{wire.Text("clientID", "mqdual"), r.groupField(r.group)}}
	if _, refused := r.ask(ctx, replica, leave); refused != nil {
		return err
	}
	return r.commitAll(ctx, replica)
}

func (r *replication) commitAll(ctx context.Context, replica Broker) error {
	_, err := Each(slices.Collect(maps.Keys(r.offsets)), func(queue Queue) (struct{}, error) {
		err := r.Commit(ctx, replica, r.group, queue, r.offsets[queue])
		if errors.Is(err, ErrResetPending) {
			err = r.checkPendingReset(ctx, replica, queue)
		}
		return struct{}{}, err
	})
	return err
}

// errEarlierReset has no other remedy: a replica refuses both a reset and the pull that would take one.
var errEarlierReset = errors.New("it keeps an earlier reset in memory from its time as master; restart that replica")

// checkPendingReset fails where a 5.x replica would give the members another offset if it were elected again.
func (r *replication) checkPendingReset(ctx context.Context, replica Broker, queue Queue) error {
	pending, err := r.queryOffset(ctx, replica, r.group, queue)
	if err == nil && pending.offset != r.offsets[queue] {
		return errEarlierReset
	}
	return err
}

// check also accepts a copy that the replica has made since, of a group that is moving on.
func (r *replication) check(ctx context.Context, replica Broker) error {
	queues := slices.SortedFunc(maps.Keys(r.offsets), CompareQueues)
	kept, err := r.StoredOffsets(ctx, replica, r.group, queues)
	if err != nil || maps.Equal(kept, r.offsets) {
		return err
	}
	latest, err := r.StoredOffsets(ctx, r.master, r.group, queues)
	if err != nil {
		return err
	}
	for _, queue := range queues {
		offset, found := kept[queue]
		if written := r.offsets[queue]; !found || offset < written || offset > max(written, latest[queue]) {
			return fmt.Errorf("it did not keep offset %d of %s", written, QueueName(queue))
		}
	}
	return nil
}

// unregistered reports whether the name servers have dropped a replica, which is then not alive to be elected.
func (r *replication) unregistered(ctx context.Context, replica Broker) bool {
	view, err := r.View(ctx)
	return Usable(err) && slices.ContainsFunc(view.Brokers, func(b Broker) bool { return b.Name == replica.Name && !b.Has(replica.Master) })
}
