package cluster_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestDamageCostsNoIntactMessageAndIsReportedWhereItIs(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		const count = 120
		topic, oneIn := c.Topic(t, 1), []int{1, 1, 2, 10}[seed%4]
		messages := make([]testbed.Message, count)
		for offset := range messages {
			// Equal sizes let a false size end where a later record does.
			messages[offset] = testbed.Message{Body: fmt.Sprintf("%03d", offset), Tag: []string{"A", "B"}[min(offset%oneIn, 1)]}
		}
		c.Send(t, topic, messages...)
		var damaged []int
		first := random.IntN(count/oneIn - 2)
		for i := range 1 + random.IntN(3) {
			offset := (first + i) * oneIn
			damaged = append(damaged, offset)
			simulated.Brokers[0].Damage(topic, 0, int64(offset), randomDamage(random, offset))
		}

		reader, spans := wholeTopic(t, c, topic)
		options := cluster.ScanOptions{}
		if oneIn > 1 {
			options.Filter = message.ParseTags("A")
		}
		// Under a filter, a false offset that keeps the order cannot be seen, and its message arrives.
		var met []int
		_, err := reader.Scan(t.Context(), spans, options, func(s cluster.Stretch) error {
			for _, m := range s.Messages {
				offset, _ := strconv.Atoi(string(m.Body))
				if met = append(met, offset); oneIn == 1 && slices.Contains(damaged, offset) {
					t.Errorf("seed %d: the damaged message %d was passed on", seed, offset)
				}
			}
			if s.Corrupt != nil && !slices.Contains(met, int(s.Corrupt.Offset)) {
				if met = append(met, int(s.Corrupt.Offset)); !slices.Contains(damaged, int(s.Corrupt.Offset)) {
					t.Errorf("seed %d: the damage is at %v, but: %v", seed, damaged, s.Corrupt)
				}
			}
			return nil
		})
		reader.Close()
		var want []int
		for offset := 0; offset < count; offset += oneIn {
			want = append(want, offset)
		}
		if err != nil || !slices.Equal(met, want) {
			t.Errorf("seed %d, with damage at %v: met %v, %v", seed, damaged, met, err)
		}
	}
}

func TestAFalseOffsetIsNotTakenForTheOverlapOfTwoPulls(t *testing.T) {
	t.Parallel()
	simulated, c := simtest.Start(t, sim.Options{})
	topic := c.Topic(t, 1)
	// The first reply makes pulls start 32 apart. The one from 32 scans up to 1056, and the next beyond.
	c.Send(t, topic, slices.Concat(testbed.Numbered(32, "A"), testbed.Numbered(1038, "B"), testbed.Numbered(1, "A"), testbed.Numbered(99, "B"))...)
	simulated.Brokers[0].Damage(topic, 0, 1070, func(stored []byte) []byte {
		binary.BigEndian.PutUint64(stored[20:], 1000)
		return stored
	})
	reader, spans := wholeTopic(t, c, topic)
	_, results := scanOffsets(t, reader, spans, cluster.ScanOptions{Filter: message.ParseTags("A")})
	if corrupt := results[0].Corrupt; len(corrupt) != 1 || corrupt[0].Offset != 1070 {
		t.Errorf("corrupt: %v", corrupt)
	}
}

// randomDamage falsifies a record's offset, size, format or checksum.
func randomDamage(random *rand.Rand, offset int) func(stored []byte) []byte {
	kind, amount := random.IntN(7), 1+random.IntN(12)
	return func(stored []byte) []byte {
		be := binary.BigEndian
		switch kind {
		case 0, 1:
			be.PutUint64(stored[20:], uint64(offset+amount))
		case 2:
			be.PutUint64(stored[20:], uint64(offset-amount))
		case 3:
			be.PutUint32(stored, uint32(len(stored)*(1+amount)))
		case 4:
			be.PutUint32(stored, uint32(len(stored)-amount*amount))
		case 5:
			stored[4] ^= 1
		default:
			return sim.BadChecksum(stored)
		}
		return stored
	}
}
