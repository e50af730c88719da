package reconcile

import (
	"context"
	"slices"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// remembered is how many matched messages following keeps at least, to know their duplicates.
const remembered = 500_000

// Watcher receives what following finds, from one goroutine.
type Watcher struct {
	// Differences gets each round's news. An error ends the following.
	Differences func([]Difference) error
	// Trouble gets the reasons why a side cannot be read whenever they change, and none once it can.
	Trouble func(side Topic, reasons []string)
}

// Standing is where following ended.
type Standing struct {
	// Messages are those of the range that each side gave.
	Messages [2]int64
	// Open counts the differences that were reported and have not settled. Waiting are the
	// unmatched messages whose grace time had not passed.
	Open, Waiting int64
	// Complete is false if something could not be read, or a side could not be reached at the end.
	Complete bool
}

// Follow compares in rounds until ctx ends. A message is judged only by a round that began after
// its grace time and reached the end of every queue, so neither a backlog nor an outage on our
// side makes it look missing. The error is the watcher's.
func (c *Comparison) Follow(ctx context.Context, watcher Watcher) (Standing, error) {
	var troubles [2][]string
	var losses [2]int
	complete, unknown, pruneAt := false, false, int64(2*remembered)
	for begun := c.started; ; {
		// While one side is out of reach, all that the other gave would have to be held.
		if !c.failing() {
			c.bothSides(func(s *side) { s.read(ctx, s.spans, nearRange) })
		}
		if ctx.Err() != nil {
			break
		}
		for i, s := range c.sides {
			if fresh := s.losses[losses[i]:]; len(fresh) > 0 {
				s.unreadUntil = time.Now().Add(c.options.Margin).UnixMilli()
				losses[i] = len(s.losses)
				watcher.Trouble(s.Topic, errorTexts(fresh))
			}
			if texts := errorTexts(s.failures); !slices.Equal(texts, troubles[i]) {
				troubles[i] = texts
				watcher.Trouble(s.Topic, texts)
			}
		}
		complete = !c.failing()
		if complete {
			for news := range slices.Chunk(c.news(begun), 1024) {
				differences := make([]Difference, len(news))
				for i, f := range news {
					differences[i] = c.difference(f)
					unknown = unknown || differences[i].Kind == Unknown
				}
				if err := watcher.Differences(differences); err != nil {
					return Standing{}, err
				}
			}
			// Repeats add origins and no entries, so it goes by what was read.
			if read := c.read.Load(); read >= pruneAt {
				var forgotten int64
				c.ledger, forgotten = c.ledger.pruned(remembered)
				c.forgotten = max(c.forgotten, forgotten)
				pruneAt = read + int64(max(remembered, c.ledger.length))
			}
		}
		if cluster.Sleep(ctx, lookEvery) != nil {
			break
		}
		begun = time.Now()
		c.bothSides(func(s *side) { s.spans = s.ahead(ctx, time.Time{}) })
	}
	return c.standing(complete && !unknown && losses == [2]int{} && !c.sides[0].cutsRange() && !c.sides[1].cutsRange()), nil
}

// news are the differences that have settled, and those that were due when a round began.
func (c *Comparison) news(begun time.Time) []finding {
	var findings []finding
	for _, number := range c.ledger.settled {
		if c.ledger.at(number).balanced() {
			findings = append(findings, finding{number, number})
		}
	}
	c.ledger.settled = nil
	return append(findings, c.ledger.judge(c.tickAt(begun.Add(-c.options.Grace))-1)...)
}

func (c *Comparison) standing(complete bool) Standing {
	standing := Standing{Messages: [2]int64{c.sides[0].inRange, c.sides[1].inRange}, Complete: complete}
	for number := range c.ledger.length {
		if since := c.ledger.at(number).since; since == reported {
			standing.Open++
		} else if since != 0 {
			standing.Waiting++
		}
	}
	return standing
}
