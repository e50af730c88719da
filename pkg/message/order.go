package message

// PropertyShardingKey is what the producer of a FIFO topic orders by. 5.x clients call it the message group.
const PropertyShardingKey = "__SHARDINGKEY"

// ForOrder is the key whose order must be kept. It is Of, except that the zero Key prefers a FIFO
// message's sharding key to its KEYS.
func (k Key) ForOrder(m *Message) string {
	if k == (Key{}) {
		if key := m.Properties.Get(PropertyShardingKey); key != "" {
			return key
		}
	}
	return k.Of(m)
}
