package dlq

import (
	"testing"

	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

func TestARedrivenCopyOfEachVersionNamesItsLetter(t *testing.T) {
	for sample, nameIn := range map[string]func(*message.Message) name{"marks/v1.records": version1NameOf, "marks/v2.records": nameOf} {
		messages := testbed.SampleMessages(t, sample)
		letter, redriven := messages[2], messages[3]
		if got, isCopy := letterOf(redriven); !isCopy || got != nameIn(letter) {
			t.Errorf("%s: the copy names %+v, want %+v", sample, got, nameIn(letter))
		}
	}
}
