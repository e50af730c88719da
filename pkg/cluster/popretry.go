package cluster

import (
	"strings"

	"github.com/mqdual/mqdual/pkg/message"
)

// PopRetryTopic is where a group that consumes by POP gets a topic's messages again.
func (r *Reader) PopRetryTopic(group, topic string) string {
	return RetryPrefix + group + "_" + r.names.wrap(topic)
}

// WasPopped reports whether a dead letter came from a retry topic of POP.
func WasPopped(letter *message.Message) bool {
	named := letter.Properties.Get(message.PropertyRetryTopic)
	return strings.HasPrefix(named, RetryPrefix) && !strings.HasPrefix(letter.Topic, RetryPrefix)
}

// producersTopic is the topic behind the RETRY_TOPIC of a copy in a retry or dead-letter topic. Under
// POP that property names the retry topic, %RETRY%group_topic or %RETRY%group+topic.
func (n namespace) producersTopic(storedIn, named string) string {
	_, group := split(storedIn)
	named = n.bare(named)
	rest, own := strings.CutPrefix(named, RetryPrefix+group)
	if own && len(rest) > 1 && (rest[0] == '_' || rest[0] == '+') {
		return n.bare(rest[1:])
	}
	return named
}
