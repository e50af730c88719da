package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"github.com/mqdual/mqdual/internal/words"
	"github.com/mqdual/mqdual/pkg/config"
)

// MissingBroker is a broker that ought to be there, and that no name server lists. Name servers
// drop a dead broker that has no slave, and all of its queues with it.
type MissingBroker struct {
	// Name is the pinned address where the pin has no name, and this machine has never seen it.
	Name string
	// Addresses are those that it is known to have had, the latest first.
	Addresses []string
	// Pinned is set where expect-brokers lists it. Otherwise it was seen before.
	Pinned bool

	cluster config.Cluster
}

func (m *MissingBroker) Error() string {
	broker := m.Name
	reason := "this machine has seen it before"
	if len(m.Addresses) > 0 && m.Addresses[0] != m.Name {
		broker += " (" + m.Addresses[0] + ")"
	}
	if m.Pinned {
		reason = "it is in expect-brokers"
	}
	return fmt.Sprintf("broker %s is missing: %s, and no name server lists it. Start it, or if it is gone for good: %s",
		broker, reason, ForgetCommand(m.cluster, m.Name))
}

// ForgetCommand is the shell command that retires a broker of a cluster.
func ForgetCommand(settings config.Cluster, brokerName string) string {
	return shellescape.QuoteCommand(append([]string{"mqdual", "broker", "forget", brokerName}, settings.Selection()...))
}

// Unwrap gives ErrNoMaster.
func (m *MissingBroker) Unwrap() error { return ErrNoMaster }

// unlistedBrokers are those pinned or seen that the view lacks. It goes by name, so that a broker
// with a new address is not missed.
func unlistedBrokers(settings config.Cluster, view View, seen map[string]seenBroker) []*MissingBroker {
	missing := map[string]*MissingBroker{}
	expect := func(name string, pinned bool, addresses ...string) {
		if _, registered := view.Broker(name); registered {
			return
		}
		broker := cmp.Or(missing[name], &MissingBroker{Name: name, cluster: settings})
		broker.Pinned = broker.Pinned || pinned
		broker.Addresses = joinAddresses(broker.Addresses, addresses)
		missing[name] = broker
	}
	for name, broker := range seen {
		expect(name, false, broker.Addresses...)
	}
	for _, pin := range settings.Pins() {
		if pin.Name != "" || !view.Has(pin.Address) {
			expect(nameOfPin(pin, seen), true, pin.Address)
		}
	}
	return slices.SortedFunc(maps.Values(missing), func(a, b *MissingBroker) int { return cmp.Compare(a.Name, b.Name) })
}

// nameOfPin is the pin's own name, or that of the broker that was seen at its address, or the address.
func nameOfPin(pin config.Pin, seen map[string]seenBroker) string {
	if pin.Name != "" {
		return pin.Name
	}
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		if containsAddress(seen[name].Addresses, pin.Address) {
			return name
		}
	}
	return pin.Address
}

// checkPins goes by address, since stock clusters all have a broker-a.
func checkPins(settings config.Cluster, view View, seen map[string]seenBroker) error {
	var absent []string
	for _, pin := range settings.Pins() {
		if view.Has(pin.Address) {
			return nil
		}
		if !seen[nameOfPin(pin, seen)].Forgotten {
			absent = append(absent, pin.Address)
		}
	}
	if absent == nil {
		return nil
	}
	return fmt.Errorf("the name servers list no address of expect-brokers (%s), so %w; check name-server, "+
		"or update expect-brokers if all the brokers have moved", words.List(absent), ErrOtherCluster)
}

// joinAddresses adds those of later that first lacks.
func joinAddresses(first, later []string) []string {
	joined := slices.Clone(first)
	for _, address := range later {
		if !containsAddress(joined, address) {
			joined = append(joined, address)
		}
	}
	return joined
}
