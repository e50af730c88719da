package control

import (
	"testing"

	"github.com/mqdual/mqdual/pkg/config"
)

func TestAssignments(t *testing.T) {
	for text, want := range map[string]Assignment{
		"Concurrency = 8":    {Key: "concurrency", Value: 8},
		"rate=0.5/s":         {Key: "rate", Value: 0.5},
		"rate=config":        {Key: "rate", FromConfig: true},
		"suspended=TRUE":     {Key: "suspended", Value: 1},
		"TAG-RATES.a.B=c=10": {Key: "tag-rates.a.B=c", Value: 10},
		"tag-rates.已付=1":     {Key: "tag-rates.已付", Value: 1},
	} {
		if got, err := parseAssignment(text); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "rate", "rate=", "rate=-1", "rate=NaN", "rate=inf", "rate.x=1", "concurrency=1.5", "batch=3", "tag-rates=1", "tag-rates.=1", "suspended=maybe"} {
		if got, err := parseAssignment(text); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func FuzzAssignmentsGiveOnlySettingsThatTheConfigAllows(f *testing.F) {
	for _, seed := range []string{"rate=1e3", "concurrency=10000", "tag-rates.A=0.001", "suspended=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseAssignment(text)
		if err != nil || a.FromConfig {
			return
		}
		tuning := Values{a.Key: a.Value}.Settings().Into(config.Tuning{})
		consumer := config.Consumer{Group: "G", Topics: map[string]string{"T": "*"}, Tuning: tuning}
		consumer.TopicRates = nil // Whether the consumer reads a topic is for the run to check.
		if values, _ := SplitTuning(tuning); consumer.Validate("") != nil || values[a.Key] != a.Value {
			t.Fatalf("%q gave %+v", text, tuning)
		}
	})
}
