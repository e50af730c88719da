package peek

import (
	"slices"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// Results are what several clusters gave for one query.
type Results []Result

// NoTopic reports whether none of the clusters has the topic.
func (results Results) NoTopic() bool {
	return !slices.ContainsFunc(results, func(result Result) bool { return !result.NoTopic })
}

// NoQueue reports whether none of the clusters has a queue that the query names.
func (results Results) NoQueue(queue cluster.Queue) bool {
	mayHave := func(result Result) bool { return !result.NoTopic && !slices.Contains(result.NoQueue, queue) }
	return !slices.ContainsFunc(results, mayHave)
}
