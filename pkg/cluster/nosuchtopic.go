package cluster

import (
	"context"

	"github.com/mqdual/mqdual/internal/suggest"
	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
)

// NoSuchTopic returns the *config.Error for a topic that none of the clusters has. It suggests a similar name.
func NoSuchTopic(ctx context.Context, topic string, readers ...*Reader) error {
	var names, known []string
	for _, reader := range readers {
		topics, _ := reader.TopicNames(ctx) // They only serve the hint.
		names = append(names, reader.Config().Name)
		known = append(known, topics...)
	}
	return config.Errorf("no running broker of %s has a topic %s%s", words.List(names), topic, suggest.Hint(topic, known))
}
