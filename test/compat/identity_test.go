//go:build compat

package compat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// pullAt waits for a message, which tiered storage shows only once it has a copy.
func pullAt(t *testing.T, c *testbed.Cluster, queue wire.Queue, offset int64) *message.Message {
	var m message.Message
	testbed.Eventually(t, "a message", func() bool {
		reply := c.Call(t, c.Masters(t)[queue.BrokerName], testbed.PullRequest("TOOLS_CONSUMER", queue, offset, "*"))
		_, err := wire.ReadRecord(reply.Body, &m)
		return err == nil
	})
	return &m
}

// keysLastUntilDeath has a consumer reject equal messages until they are dead letters. One more
// cannot be decompressed, and dies at once.
func keysLastUntilDeath(t *testing.T, c *testbed.Cluster, account config.Cluster, stored func(topic string)) {
	const count, retries = 8, 2
	c.Send(t, c.Topic(t, 1), testbed.Numbered(5, "")...)
	topic, group := c.Topic(t, 4), c.Group(t)
	c.CreateTopic(t, "%RETRY%"+group, 1)
	c.Send(t, topic, slices.Repeat([]testbed.Message{{Body: "same", ID: "SAME"}}, count)...)
	c.Send(t, topic, testbed.Message{Body: "not zlib", SysFlag: testbed.Zlib})
	want := map[string][]string{}
	for _, queue := range c.Queues(t, topic) {
		for offset := range int64(count / 4) {
			m := pullAt(t, c, queue, offset)
			m.Cluster, m.Broker = account.Name, queue.BrokerName
			want[m.UniqueKey()] = []string{topic + " same 1", topic + " same 2", topic + " same 3"}
		}
	}
	stored(topic)

	var mu sync.Mutex
	got := map[string][]string{}
	consumer := consume.Consumer{Cluster: account, Sink: consume.Handler(func(_ context.Context, m *message.Message) error {
		mu.Lock()
		defer mu.Unlock()
		got[m.UniqueKey()] = append(got[m.UniqueKey()], fmt.Sprintf("%s %s %d", m.Topic, m.Body, m.Attempt))
		return errors.New("refused")
	})}
	consumer.Group, consumer.Topics = group, map[string]string{topic: "*"}
	consumer.From, consumer.Retries = config.Start{Earliest: true}, new(retries)
	runner, err := consume.NewRunner(consume.Options{Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}, consumer)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- runner.Run(t.Context()) }()
	t.Cleanup(func() { t.Log("the run ended:", <-ended) })
	testbed.Eventually(t, "the dead letters", func() bool { return c.MaxOffset(t, testbed.Queue("%DLQ%"+group, 0)) >= count+1 })
	mu.Lock()
	defer mu.Unlock()
	if len(want) != count || fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestUniqueKeysLastForAnAccountThatOnlyConsumes(t *testing.T) {
	for _, version := range []string{testbed.V4, testbed.V5} {
		t.Run(version, func(t *testing.T) {
			c := testbed.Start(t, testbed.Options{Version: version, ACL: true})
			keysLastUntilDeath(t, c, c.As(testbed.Consumer), func(string) {})
		})
	}
}

func TestUniqueKeysLastOnAnOldBroker(t *testing.T) {
	c := testbed.Start(t, testbed.Options{Version: testbed.Old})
	keysLastUntilDeath(t, c, c.Config, func(string) {})
}

func TestUniqueKeysLastWhenMessagesMoveToTieredStorage(t *testing.T) {
	c := testbed.Start(t, testbed.Options{Version: testbed.V5, Properties: map[string]string{
		"messageStorePlugIn": "org.apache.rocketmq.tieredstore.TieredMessageStore", "tieredStorageLevel": "FORCE",
		"tieredBackendServiceProvider": "org.apache.rocketmq.tieredstore.provider.PosixFileSegment", "tieredStoreFilePath": t.TempDir(),
		"tieredStoreGroupCommitTimeout": "1000",
	}})
	keysLastUntilDeath(t, c, c.Config, func(topic string) {
		for _, queue := range c.Queues(t, topic) {
			testbed.Eventually(t, "a rewritten commit log offset", func() bool { return pullAt(t, c, queue, 0).CommitLogOffset == 0 })
		}
	})
}

// A broker that is asked for a record within a body takes four bytes of that body for its size. 5.5 no longer does.
func TestRejectedMessagesReturnWhereTheirOffsetsPointIntoALargeLog(t *testing.T) {
	c := testbed.Start(t, testbed.Options{Version: "5.3.3", Properties: map[string]string{
		"enableCompaction": "true", "compactionMappedFileSize": "1048576", "compactionCqMappedFileSize": "46000",
		"maxOffsetMapSize": "1048576", "mappedFileSizeCommitLog": "268435456",
	}})
	const count, megabytes = 8, 3
	other := c.Topic(t, 1)
	for range 0x08080808/(megabytes<<20) + 2 {
		c.Send(t, other, testbed.Message{Body: strings.Repeat("\x08", megabytes<<20)})
	}
	topic, group := testbed.Unique("T"), c.Group(t)
	c.SetTopic(t, topic, testbed.TopicOptions{ReadQueues: 1, WriteQueues: 1, Attributes: "+cleanup.policy=COMPACTION"})
	c.CreateTopic(t, "%RETRY%"+group, 1)
	for i := range count {
		c.Send(t, topic, testbed.Message{Body: "state", Keys: []string{fmt.Sprint(i)}})
	}

	var accepted sync.Map
	consumer := consume.Consumer{Cluster: c.Config, Sink: consume.Handler(func(_ context.Context, m *message.Message) error {
		if m.Attempt == 1 && m.Offset == count/2 {
			return errors.New("refused")
		}
		if m.Attempt > 1 && !m.Requeued {
			t.Error("the broker did not take the message back")
		}
		accepted.Store(m.Keys()[0], true)
		return nil
	})}
	consumer.Group, consumer.Topics, consumer.From = group, map[string]string{topic: "*"}, config.Start{Earliest: true}
	runner, err := consume.NewRunner(consume.Options{Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}, consumer)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- runner.Run(t.Context()) }()
	t.Cleanup(func() { t.Log("the run ended:", <-ended) })
	for i := range count {
		testbed.Eventually(t, "a retry", func() bool {
			_, came := accepted.Load(fmt.Sprint(i))
			return came
		})
	}
}
