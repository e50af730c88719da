package cluster

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// Inventory is all that one broker can list in a single round of requests.
type Inventory struct {
	Groups  map[string]GroupConfig
	Topics  map[string]TopicConfig
	Offsets GroupOffsets
	// Settings are zero where SettingsErr says why they could not be read.
	Settings    Settings
	SettingsErr error
	// PopGroups may lack groups, which are still known by their members or their retry topics.
	PopGroups map[string]bool
}

// Inventory reads a broker's lists side by side. With an error it still returns those that it got.
func (r *Reader) Inventory(ctx context.Context, broker Broker) (Inventory, error) {
	var all Inventory
	var offsetsErr, groupsErr, topicsErr error
	var asking sync.WaitGroup
	asking.Go(func() { all.Offsets, offsetsErr = r.AllOffsets(ctx, broker) })
	asking.Go(func() { all.Groups, groupsErr = r.Groups(ctx, broker) })
	asking.Go(func() { all.Topics, topicsErr = r.Topics(ctx, broker) })
	all.Settings, all.SettingsErr = r.Settings(ctx, broker)
	if all.Settings.ServesPop {
		all.PopGroups, _ = r.PopGroups(ctx, broker)
	}
	asking.Wait()
	return all, cmp.Or(offsetsErr, groupsErr, topicsErr)
}

// Knows reports whether the broker has heard of a group, as it has of any with a member on it.
func (i Inventory) Knows(group string) bool {
	_, exists := i.Groups[group]
	return exists || i.Offsets[group] != nil
}

// IsApplicationTopic reports whether a topic on this broker is one that applications send to.
func (b Broker) IsApplicationTopic(topic string) bool {
	return !IsSystemTopic(topic) && topic != b.Name && topic != b.Cluster && topic != b.Cluster+"_REPLY_TOPIC" &&
		!strings.HasPrefix(topic, RetryPrefix) && !strings.HasPrefix(topic, DeadLetterPrefix)
}

// Version is the ordinal of a broker's release. It needs no right, since every reply carries it.
func (r *Reader) Version(ctx context.Context, broker Broker) (int, error) {
	q := request{code: wire.Connections, fields: wire.Fields{r.groupField(toolsGroup)}, action: "read the version"}
	reply, err := r.ask(ctx, broker, q)
	if reply == nil {
		return 0, err
	}
	return reply.Version, nil
}

// DeletesOffsetsWithTopic reports whether a broker is known to forget the groups' offsets on a topic
// that is deleted, as 5.x does.
func (r *Reader) DeletesOffsetsWithTopic(ctx context.Context, broker Broker) bool {
	version, err := r.Version(ctx, broker)
	return err == nil && version >= wire.Version5
}
