package config

import "strings"

// Pin is an entry of expect-brokers: NAME=ADDRESS, or an address alone.
type Pin struct{ Name, Address string }

// String is the form that expect-brokers takes.
func (p Pin) String() string { return strings.TrimPrefix(p.Name+"="+p.Address, "=") }

// Pins are the entries of ExpectBrokers. A broker with slaves has one for each address.
func (c Cluster) Pins() []Pin {
	pins := make([]Pin, len(c.ExpectBrokers))
	for i, entry := range c.ExpectBrokers {
		equals := strings.LastIndex(entry, "=")
		pins[i] = Pin{Name: entry[:max(equals, 0)], Address: entry[equals+1:]}
	}
	return pins
}
