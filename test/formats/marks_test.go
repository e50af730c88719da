package formats

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/dedupe"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

// copies reads a message without an id, its bridged copy and its redriven one.
func copies(t *testing.T, version string) (original, bridged, redriven *message.Message) {
	messages := testbed.SampleMessages(t, "marks/"+version+".records")
	original, bridged, redriven = messages[0], messages[1], messages[3]
	redriven.Topic = original.Topic // A reader does this for every copy in a retry topic.
	return original, bridged, redriven
}

func placeOf(m *message.Message) cluster.Place {
	broker := cluster.Broker{Name: m.Broker, Master: m.StoreHost.String()}
	return new(cluster.Reader).PlaceOf(cluster.Route{Topic: m.Topic, Parts: []cluster.RoutePart{{Broker: broker}}})
}

func TestABridgedCopyTellsWhereAndWhenItsOriginalWasStored(t *testing.T) {
	for version, hasPosition := range map[string]bool{"v1": false, "v2": true} {
		original, bridged, _ := copies(t, version)
		source := placeOf(original)
		if !source.HasHeld(bridged) || !source.WasFirstToHold(bridged) || placeOf(bridged).HasHeld(bridged) {
			t.Errorf("%s: the trail does not name the source alone: %q", version, bridged.Properties)
		}
		if first := bridged.FirstStoredAt(); !first.Equal(original.StoredAt()) || !first.Before(bridged.StoredAt()) {
			t.Errorf("%s: the copy counts from %s", version, first)
		}
		if at, known := source.PositionOf(bridged); known != hasPosition || known && at != cluster.PositionIn(original) {
			t.Errorf("%s: the position is %+v", version, at)
		}
	}
}

func TestARedrivenCopyOfVersion2KeepsItsOriginalsUniqueKey(t *testing.T) {
	const want = "v4:m01a2e1aad7170001cf21e46cc05cc0fa"
	if original, _, redriven := copies(t, "v2"); original.UniqueKey() != want || redriven.UniqueKey() != want {
		t.Errorf("the keys are %s and %s", original.UniqueKey(), redriven.UniqueKey())
	}
}

// The store has had the original of version 2 alone.
func TestADedupeStoreKnowsEachCopyOfAMessage(t *testing.T) {
	original, bridged, redriven := copies(t, "v2")
	other, _, _ := copies(t, "v1")
	for m, repeat := range map[*message.Message]bool{original: true, bridged: true, redriven: true, other: false} {
		path := filepath.Join(t.TempDir(), "sample.keys")
		if err := os.WriteFile(path, testbed.Sample(t, "marks/v2.keys.gz"), 0o600); err != nil {
			t.Fatal(err)
		}
		accept := consume.Handler(func(context.Context, *message.Message) error { return nil })
		sink, err := dedupe.New(accept, dedupe.NewEmbedded(path), config.Dedupe{Scope: "sample", TTL: 3650 * 24 * time.Hour}, nil)
		if err != nil {
			t.Fatal(err)
		}
		outcome := consume.OutcomeOf(sink.Deliver(t.Context(), []*message.Message{m}), 0, 1)
		if repeat && !errors.Is(outcome, consume.ErrDuplicate) || !repeat && outcome != nil {
			t.Errorf("%q gave %v", m.Properties, outcome)
		}
		if err := sink.Close(); err != nil {
			t.Error(err)
		}
	}
}
