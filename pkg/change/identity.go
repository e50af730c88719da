package change

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
)

// OtherClusterWait is how long a check usually waits for another cluster, which it can do without.
const OtherClusterWait = time.Second

// Identity is what a cluster really is. Its name proves nothing; its brokers' addresses do.
type Identity struct {
	// Cluster is the name that the user gave it.
	Cluster   string `json:"cluster"`
	Env       string `json:"env"`
	Namespace string `json:"namespace"`
	// Source says where NameServers came from.
	NameServers []string `json:"name_servers"`
	Source      string   `json:"name_server_source"`
	Brokers     []Broker `json:"brokers"`
}

// Broker is a cluster.Broker in the form that records keep.
type Broker struct {
	Name    string   `json:"name"`
	Cluster string   `json:"cluster"`
	Master  string   `json:"master"`
	Slaves  []string `json:"slaves"`
}

func (b Broker) String() string { return b.Name + " (" + cmp.Or(b.Master, "master down") + ")" }

// Broker finds a broker by name. One that is not registered has no master.
func (i Identity) Broker(name string) (broker cluster.Broker, registered bool) {
	for _, b := range i.Brokers {
		if b.Name == name {
			return cluster.Broker(b), true
		}
	}
	return cluster.Broker{Name: name}, false
}

// Has reports whether an address is one of the masters or slaves.
func (i Identity) Has(address string) bool {
	return address != "" && slices.ContainsFunc(i.Brokers, func(b Broker) bool {
		return strings.EqualFold(b.Master, address) || slices.Contains(b.Slaves, address)
	})
}

// Same reports whether both lead to the same groups and topics: they share a broker and the namespace.
func (i Identity) Same(other Identity) bool {
	return i.Namespace == other.Namespace && slices.ContainsFunc(other.Brokers, func(b Broker) bool {
		return i.Has(b.Master) || slices.ContainsFunc(b.Slaves, i.Has)
	})
}

// Describe lists the brokers, and the namespace if there is one.
func (i Identity) Describe() string {
	if i.Namespace == "" {
		return describeBrokers(i.Brokers)
	}
	return describeBrokers(i.Brokers) + " in namespace " + i.Namespace
}

func describeBrokers(brokers []Broker) string {
	names := make([]string, len(brokers))
	for i, broker := range brokers {
		names[i] = broker.String()
	}
	return cmp.Or(strings.Join(names, ", "), "no broker")
}

// refuseOther refuses a record, named by what, that was made on another cluster.
func (i Identity) refuseOther(recorded Identity, what string) error {
	return &Refusal{
		Reason: fmt.Sprintf("%s was made on another cluster\n  it was made on %s: %s\n  cluster %s is now: %s",
			what, recorded.Cluster, recorded.Describe(), i.Cluster, i.Describe()),
		Next: "Name the cluster that it was made on. If the brokers have new addresses, correct \"brokers\" in a copy of the file and use that.",
	}
}
