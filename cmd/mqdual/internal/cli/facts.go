package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/mqdual/mqdual/pkg/change"
)

// writeFact writes one line of what a preview of a write shows.
func writeFact(w io.Writer, label, text string) { fmt.Fprintf(w, "  %-13s %s\n", label, text) }

// writeIdentity shows which cluster a write is for.
func writeIdentity(w io.Writer, colours palette, identity change.Identity) {
	name := colours.bold(safe(identity.Cluster)) + ", environment " + colours.bold(safe(cmp.Or(identity.Env, "not set")))
	if identity.Namespace != "" {
		name += ", namespace " + colours.bold(safe(identity.Namespace))
	}
	writeFact(w, "Cluster", name)
	writeFact(w, "Name servers", safe(strings.Join(identity.NameServers, ";")+" (from "+identity.Source+")"))
	var brokers []string
	for _, broker := range identity.Brokers {
		brokers = append(brokers, broker.String())
	}
	writeFact(w, "Brokers", safe(strings.Join(brokers, ", ")))
}
