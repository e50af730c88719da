package initcmd

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/discover"
)

func TestInitWritesAnyTextAsOneValue(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-z0-9#:'"\n\\ ~-]{0,6}|null|true`)).Draw(t, "text")
		if strings.Contains(text, "${") {
			t.Skip("a variable")
		}
		cfg, err := ParseDraft("clusters:\n  a:\n    env: " + yamlText(text) + "  # a comment\n")
		if err != nil || cfg.Clusters["a"].Env != text {
			t.Fatalf("%s: %v", yamlText(text), err)
		}
	})
}

func TestInitPinsABrokerOfAnyName(t *testing.T) {
	t.Parallel()
	const address = "mq1.example:10911"
	for name, want := range map[string]string{"broker-a": "broker-a", "a=b": "a=b", "broker-a ": "", " broker-a": "", "a,b": ""} {
		draft := &draftCluster{Cluster: &discover.Cluster{Name: "c", Brokers: []cluster.Broker{{Name: name, Master: address}}}, keyPrefix: "C_"}
		draft.Addresses = []string{"ns1.example:9876"}
		cfg, err := ParseDraft(configText([]*draftCluster{draft}))
		if err != nil {
			t.Fatalf("%q: %v", name, err)
		}
		if pins := cfg.Clusters["c"].Pins(); len(pins) != 1 || pins[0] != (config.Pin{Name: want, Address: address}) {
			t.Errorf("%q: got %v", name, pins)
		}
	}
}

// ParseDraft reads a config that init wrote, with no variable set.
func ParseDraft(text string) (*config.Config, error) {
	return config.Parse("mqdual.yaml", []byte(text), func(string) (string, bool) { return "", false })
}
