package reconcile

import (
	"context"
	"errors"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// allowForCompaction finds out whether offsets that gave no message are the work of compaction. If so, they
// have not expired, and a queue that ends early has lost nothing. gaps counts them by span.
func (s *side) allowForCompaction(ctx context.Context, results []cluster.SpanResult, gaps []int64) {
	for i := range results {
		result := &results[i]
		_, failedCall := errors.AsType[*cluster.Error](result.Err)
		endsEarly := result.Err != nil && !failedCall && ctx.Err() == nil
		if gaps[i] == 0 && !endsEarly || !s.compacts(ctx, result.Broker) {
			continue
		}
		s.hasGaps, result.Expired = true, 0
		if endsEarly {
			result.Err = nil
		}
	}
}

// compacts asks each broker once. If it does not say, what the side lacks counts as missing.
func (s *side) compacts(ctx context.Context, broker cluster.Broker) bool {
	compacted, asked := s.compacting[broker.Name]
	if !asked {
		compacted, _ = s.Reader.Compacted(ctx, broker, s.Name)
		s.compacting[broker.Name] = compacted
	}
	return compacted
}
