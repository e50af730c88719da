//go:build compat

package reconcile_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mqdual/mqdual/test/testbed"
)

// The steps share a broker, as starting one is slow.
func TestSlowReconcileWhereOffsetsRepeatOrHaveGaps(t *testing.T) {
	t.Parallel()
	plain, _ := testbed.Pair(t)
	own := testbed.Start(t, testbed.Options{Version: testbed.V5, Properties: map[string]string{
		"enableCompaction": "true", "compactionMappedFileSize": "1048576", "compactionCqMappedFileSize": "460000",
	}})
	own.Config.Name = "v5"
	newTopics := func(t *testing.T, attributes string) *twoTopics {
		p := &twoTopics{t: t, v4: plain, v5: own, topic: plain.Topic(t, 1)}
		own.SetTopic(t, p.topic, testbed.TopicOptions{ReadQueues: 1, WriteQueues: 1, Attributes: attributes})
		return p
	}

	t.Run("a replaced store", func(t *testing.T) {
		p := newTopics(t, "")
		// 5.x gives an id to a message that comes alone, but not to those of a batch.
		queue := testbed.Queue(p.topic, 0)
		sendWithoutIDs := func() (differences []string) {
			if _, err := own.TrySend(own.Masters(t)[testbed.BrokerA], queue, []testbed.Message{{Body: "+1"}, {Body: "+2"}}); err != nil {
				t.Fatal(err)
			}
			testbed.Eventually(t, "the index", func() bool { return own.MaxOffset(t, queue) == 2 })
			for _, m := range own.Read(t, queue) {
				differences = append(differences, "missing v4 "+m.ID(), "missing v5 "+m.ID())
			}
			return differences
		}
		before := sendWithoutIDs()
		for _, m := range own.Read(t, queue) {
			firstStored := map[string]string{"MQDUAL_STORED_AT": fmt.Sprint(m.StoredMillis)}
			plain.Send(t, p.topic, testbed.Message{ID: m.ID(), Body: string(m.Body), Properties: firstStored})
		}
		p.finds(0, nil)
		own.Brokers[0].Wipe(t)
		own.CreateTopic(t, p.topic, 1)
		if after := sendWithoutIDs(); !slices.Equal(before, after) {
			t.Fatalf("the ids did not repeat: %q, then %q", before, after)
		}
		p.finds(1, before)
	})

	t.Run("a compaction topic", func(t *testing.T) {
		p := newTopics(t, "+cleanup.policy=COMPACTION")
		// The broker takes a message without a key within a batch, and leaves a gap for it at once.
		messages := identified("first", "second", "dropped", "third", "dropped-last")
		for _, i := range []int{0, 1, 3} {
			messages[i].Keys = []string{messages[i].ID}
		}
		plain.Send(t, p.topic, messages[:2]...)
		own.Send(t, p.topic, messages[:2]...)
		p.finds(0, nil)
		plain.Send(t, p.topic, messages[2:]...)
		own.Send(t, p.topic, messages[2:]...)
		report := p.finds(3, []string{"unknown v5 dropped", "unknown v5 dropped-last"})
		if got := report.Get("[equal,sides.1.errors,sides.1.messages]").Raw; got != "[null,[],3]" {
			t.Errorf("the figures are %s", got)
		}
		p.reconcile().Ends(t, 3, "is compacted")
	})
}
