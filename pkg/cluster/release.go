package cluster

import (
	"fmt"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

// IsJava5 reports whether the client is the official Java one, from release 5.0 on.
func (c Connection) IsJava5() bool { return c.Language == "JAVA" && c.Version >= wire.Version5 }

// Release spells a version ordinal as "4.9.7". From 4.0.0 on, RocketMQ counts two ordinals per
// patch release, ten of those per minor and ten minors per major.
func Release(ordinal int) string {
	const first, last = 213, 611 // 4.0.0 and 5.9.9.
	if ordinal < first || ordinal > last {
		return fmt.Sprintf("version #%d", ordinal)
	}
	n := (ordinal - first + 1) / 2
	return fmt.Sprintf("%d.%d.%d", 4+n/100, n/10%10, n%10)
}
