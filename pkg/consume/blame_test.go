package consume

import (
	"testing"
	"time"
)

func TestAMessageIsBlamedOnlyOnEvidence(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	call := func(start int64) *job { return &job{started: at(start), entries: make([]*entry, 1)} }
	accept := func(start, end int64) func(*evidence) { return func(v *evidence) { v.accepted(call(start), at(end)) } }
	fail := func(start, end int64) func(*evidence) {
		return func(v *evidence) { v.blames(&failedCalls{}, call(start), at(end)) }
	}
	// The message's first call runs from second 10 to 20.
	for name, test := range map[string]struct {
		others []func(*evidence)
		blamed bool
	}{
		"nothing else was tried":          {nil, false},
		"the last success came before":    {[]func(*evidence){accept(1, 2)}, false},
		"a later call was accepted":       {[]func(*evidence){accept(21, 22), fail(23, 24)}, true},
		"the last of a quiet topic":       {[]func(*evidence){accept(9, 15), fail(11, 19)}, true},
		"an outage began during its call": {[]func(*evidence){accept(9, 21), fail(22, 23)}, false},
	} {
		var v evidence
		var s failedCalls
		early := v.blames(&s, call(10), at(20))
		for _, other := range test.others {
			other(&v)
		}
		early = early || v.blames(&s, call(30), at(31))
		if blamed := v.blames(&s, call(40), at(41)); early || blamed != test.blamed {
			t.Errorf("%s: blamed early: %v, in the end: %v", name, early, blamed)
		}
	}
}
