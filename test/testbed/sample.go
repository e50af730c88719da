package testbed

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
	"github.com/mqdual/mqdual/pkg/message"
)

// Sample reads a file of testdata/formats, and unpacks it if its name ends in .gz.
func Sample(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Source("testdata/formats/" + name))
	must(t, err)
	if strings.HasSuffix(name, ".gz") {
		reader, err := gzip.NewReader(bytes.NewReader(data))
		must(t, err)
		data, err = io.ReadAll(reader)
		must(t, err)
	}
	return data
}

// SampleMessages reads a sample that holds records as broker-a of the cluster v4 served them.
func SampleMessages(t testing.TB, name string) (messages []*message.Message) {
	t.Helper()
	for rest := Sample(t, name); len(rest) > 0; {
		m := &message.Message{Cluster: "v4", Broker: BrokerA}
		var err error
		rest, err = wire.ReadRecord(rest, m)
		must(t, err)
		messages = append(messages, m)
	}
	return messages
}
