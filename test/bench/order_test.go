package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// BenchmarkKeyOrder gives 1,000 keys on 8 queues to a handler that takes 5 ms for each message.
// Java's orderly consumer can use one thread per queue, however many it has.
func BenchmarkKeyOrder(b *testing.B) {
	const keys, count, work = 1000, 16_000, 5 * time.Millisecond
	_, c := testbed.BenchmarkPair(b)
	topic, messages := c.Topic(b, 8), testbed.Numbered(count, "")
	for i := range messages {
		messages[i].Keys = []string{fmt.Sprint(i % keys)}
	}
	c.Send(b, topic, messages...)
	topics := map[string]string{topic: "*"}

	byKey := func(workers int) func() time.Duration {
		return func() time.Duration {
			start := time.Now()
			must(b, consume.Run(b.Context(), consume.Options{UntilDrained: true}, consume.Consumer{
				Cluster: c.Config, Group: c.Group(b), Topics: topics, From: config.Start{Earliest: true},
				Tuning: config.Tuning{Order: config.OrderKey, Concurrency: workers},
				Sink: consume.Handler(func(context.Context, *message.Message) error {
					time.Sleep(work)
					return nil
				}),
			}))
			return time.Since(start)
		}
	}
	contenders := []Contender[time.Duration]{
		{"java", func() time.Duration {
			member := c.Consume(b, testbed.MemberOptions{Client: testbed.V5, Group: c.Group(b), Topics: topics, Orderly: true, Sleep: work})
			defer member.Kill()
			member.Until(b, "every message", func() bool { return len(member.Stdout.Arrivals()) > count })
			arrivals := member.Stdout.Arrivals()
			return arrivals[count].Sub(arrivals[1]) // From its first message; the line before says that it is ready.
		}},
		{"key-20-workers", byKey(20)},
		{"key-200-workers", byKey(200)},
	}
	results := Interleave(contenders...)
	rate := func(name string) float64 {
		return Median(results[name], func(took time.Duration) float64 { return count / took.Seconds() })
	}
	for _, contender := range contenders {
		fmt.Printf("%-16s %6.0f messages/s  %.1f x Java\n", contender.Name, rate(contender.Name), rate(contender.Name)/rate("java"))
	}
	b.ReportMetric(0, "ns/op")
}
