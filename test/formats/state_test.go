package formats

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/cluster/sim"
	"github.com/mqdual/mqdual/test/simtest"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestAStateFolderOfVersion1IsRemembered(t *testing.T) {
	const sampleNameServer, group, topic = "127.0.0.1%3A25053", "G_fmcabddeed", "T_cinexjexaa"
	simulated, c := simtest.Start(t, sim.Options{Brokers: 2})
	simulated.Brokers[0].SetDown(true)
	settings := c.Config
	settings.State = t.TempDir()
	for _, kind := range []string{"brokers", "groups"} {
		sample := os.DirFS(testbed.Source(filepath.Join("testdata/formats/state/v1", kind, sampleNameServer)))
		if err := os.CopyFS(filepath.Join(settings.State, kind, url.QueryEscape(c.NameServer())), sample); err != nil {
			t.Fatal(err)
		}
	}
	reader, err := cluster.NewReader(settings)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()

	view, err := reader.View(t.Context())
	if !cluster.IsIncomplete(err) || len(view.Missing) != 1 || !slices.Equal(view.Missing[0].Addresses, []string{"127.0.0.1:26548"}) {
		t.Errorf("the missing brokers are %v: %v", view.Missing, err)
	}
	start, ranBefore := reader.RememberedStart(group, topic)
	if !ranBefore || start.Time.Format(time.RFC3339Nano) != "2027-01-04T16:06:39.585161104Z" {
		t.Errorf("the start is %+v", start)
	}
	bookmark := reader.Bookmark(group, cluster.Queue{Topic: topic, BrokerName: testbed.BrokerA, QueueId: 1})
	if bookmark != (cluster.Bookmark{Committed: 2, Newest: 1, StoredMillis: 1799082399511}) {
		t.Errorf("the bookmark is %+v", bookmark)
	}
}
