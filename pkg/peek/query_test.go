package peek_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/pkg/peek"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

// The first two tags have one hash, and so have the first two keys. A broker tells neither apart.
var names = []string{"Aa", "BB", "C"}

// fill sends small batches, which share store times, unevenly to the queues. A few bodies are larger
// than peek holds while it selects. It returns all messages in the order of storing.
func (s site) fill(t *testing.T) (all []*message.Message) {
	random := rand.New(rand.NewPCG(1, 2))
	queues := s.Queues(t, s.topic)
	for round := range 30 {
		batch := testbed.Numbered(1+random.IntN(6), "")
		for i := range batch {
			batch[i].Tag = names[random.IntN(3)]
			batch[i].Keys = []string{"shared", names[random.IntN(3)]}
		}
		if round%10 == 9 {
			batch[0].Body = strings.Repeat("x", 70<<10)
		}
		// The last queue stays empty.
		s.SendTo(t, queues[min(random.IntN(len(queues)-1), random.IntN(len(queues)))], batch...)
	}
	for _, queue := range queues {
		all = append(all, s.Read(t, queue)...)
	}
	slices.SortFunc(all, cluster.CompareStoring)
	return all
}

func drawQuery(t *rapid.T, all []*message.Message, hasIndex bool) peek.Query {
	someMessage := func(label string) *message.Message { return all[rapid.IntRange(0, len(all)-1).Draw(t, label)] }
	query := peek.Query{
		Limit:  rapid.SampledFrom([]int{0, 1, 2, 7, 20, len(all), len(all) + 1}).Draw(t, "limit"),
		Filter: message.ParseTags(rapid.SampledFrom([]string{"*", "*", "Aa", "BB || C", "none"}).Draw(t, "filter")),
		Scan:   !hasIndex || rapid.Bool().Draw(t, "scan"),
	}
	switch rapid.SampledFrom([]string{"", "earliest", "time", "offset"}).Draw(t, "start") {
	case "earliest":
		query.From = earliest
	case "time":
		query.From = &config.Start{Time: someMessage("from").StoredAt()}
	case "offset":
		query.Offset = &someMessage("offset").Offset
	}
	switch rapid.SampledFrom([]string{"", "key", "id", "offset id"}).Draw(t, "search") {
	case "key":
		query.Key = rapid.SampledFrom([]string{"Aa", "BB", "shared", "share"}).Draw(t, "key")
	case "id":
		query.ID = someMessage("id").ID()
	case "offset id":
		query.ID = strings.ToLower(someMessage("id").OffsetID())
	}
	if rapid.Bool().Draw(t, "ends") {
		query.To = someMessage("to").StoredAt()
	}
	for range rapid.IntRange(0, 2).Draw(t, "queues") {
		m := someMessage("queue")
		query.Queues = append(query.Queues, cluster.Queue{BrokerName: m.Broker, QueueId: m.Queue})
	}
	return query
}

// expected applies a query as the manual describes it.
func expected(all []*message.Message, query peek.Query) (shown []*message.Message, more bool) {
	shown = slices.DeleteFunc(slices.Clone(all), func(m *message.Message) bool {
		return query.From != nil && m.StoredAt().Before(query.From.Time) ||
			query.Offset != nil && m.Offset < *query.Offset ||
			query.To != time.Time{} && !m.StoredAt().Before(query.To) ||
			query.Filter.Tags != nil && !slices.Contains(query.Filter.Tags, m.Tag()) ||
			query.Key != "" && !slices.Contains(m.Keys(), query.Key) ||
			query.ID != "" && query.ID != m.ID() && !strings.EqualFold(query.ID, m.OffsetID()) ||
			query.Queues != nil && !slices.Contains(query.Queues, cluster.Queue{BrokerName: m.Broker, QueueId: m.Queue})
	})
	switch {
	case query.Limit == 0 || len(shown) <= query.Limit:
		return shown, false
	case query.From != nil || query.Offset != nil:
		return shown[:query.Limit], true
	}
	return shown[len(shown)-query.Limit:], true
}

func checkAnyQuery(t *testing.T, s site, all []*message.Message, hasIndex bool) {
	rapid.Check(t, func(t *rapid.T) {
		query := drawQuery(t, all, hasIndex)
		want, more := expected(all, query)
		got := s.read(t.Context(), query)
		if got.err != nil || got.Incomplete || placesOf(got.messages) != placesOf(want) || got.More != more || got.Shown != len(want) {
			t.Fatalf("got %s%+v, %q, %v\nwant %sand more = %t", placesOf(got.messages), got.Result, got.problems, got.err, placesOf(want), more)
		}
	})
}

func TestAnyQueryShowsJustItsMessagesInOrder(t *testing.T) {
	t.Parallel()
	for _, version5 := range []bool{false, true} {
		t.Run(fmt.Sprint("simulated, 5.x ", version5), func(t *testing.T) {
			t.Parallel()
			_, c := simtest.Start(t, sim.Options{Version5: version5, Brokers: 2})
			s := newSite(t, c, 3)
			checkAnyQuery(t, s, s.fill(t), false)
		})
	}
}

func TestAnyQueryShowsTheSameThroughARealIndex(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, c *testbed.Cluster) {
		s := newSite(t, c, 4)
		all := s.fill(t)
		testbed.Eventually(t, "the index", func() bool { return s.read(t.Context(), peek.Query{Key: "shared"}).Shown == len(all) })
		checkAnyQuery(t, s, all, true)
	})
}
