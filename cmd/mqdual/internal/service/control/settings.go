package control

import (
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/mqdual/mqdual/pkg/config"
)

// Settings are the part of a consumer's tuning that can change while it runs. A rate of 0 is no limit.
type Settings struct {
	Suspended   bool               `json:"suspended"`
	Concurrency int                `json:"concurrency"`
	Rate        float64            `json:"rate"`
	TopicRates  map[string]float64 `json:"topic_rates"`
	TagRates    map[string]float64 `json:"tag_rates"`
}

// The keys of the settings, as in the config. A topic or tag follows the last two.
const (
	KeySuspended   = "suspended"
	KeyConcurrency = "concurrency"
	KeyRate        = "rate"
	KeyTopicRate   = "topic-rates."
	KeyTagRate     = "tag-rates."
)

// Values are settings by key. Suspended is 1 or 0, and a missing key is 0.
type Values map[string]float64

// SplitTuning separates what can change while a consumer runs from what cannot.
func SplitTuning(tuning config.Tuning) (live Values, fixed config.Tuning) {
	fixed = tuning.WithDefaults()
	live = Values{KeyConcurrency: float64(fixed.Concurrency), KeyRate: fixed.Rate, KeySuspended: number(fixed.Suspended)}
	for topic, rate := range fixed.TopicRates {
		live[KeyTopicRate+topic] = rate
	}
	for tag, rate := range fixed.TagRates {
		live[KeyTagRate+tag] = rate
	}
	return live, Settings{}.Into(fixed)
}

// Into returns a tuning with these settings.
func (s Settings) Into(tuning config.Tuning) config.Tuning {
	tuning.Suspended, tuning.Concurrency, tuning.Rate = s.Suspended, s.Concurrency, s.Rate
	tuning.TopicRates, tuning.TagRates = s.TopicRates, s.TagRates
	return tuning
}

// With returns these values with others laid over them.
func (v Values) With(overrides Values) Values {
	merged := maps.Clone(v)
	maps.Copy(merged, overrides)
	return merged
}

// Settings gives the values their types.
func (v Values) Settings() Settings {
	s := Settings{
		Suspended: v[KeySuspended] != 0, Concurrency: int(v[KeyConcurrency]), Rate: v[KeyRate],
		TopicRates: map[string]float64{}, TagRates: map[string]float64{},
	}
	for key, value := range v {
		if topic, ok := strings.CutPrefix(key, KeyTopicRate); ok && value != 0 {
			s.TopicRates[topic] = value
		} else if tag, ok := strings.CutPrefix(key, KeyTagRate); ok && value != 0 {
			s.TagRates[tag] = value
		}
	}
	return s
}

// Assignment is one KEY=VALUE.
type Assignment struct {
	Key   string
	Value float64
	// FromConfig is set for the value "config", which gives the setting back to the config file.
	FromConfig bool
}

// ParseAssignments reads KEY=VALUE texts, or returns a *config.Error.
func ParseAssignments(texts []string) ([]Assignment, error) {
	assignments := make([]Assignment, len(texts))
	for i, text := range texts {
		var err error
		assignments[i], err = parseAssignment(text)
		if err != nil {
			return nil, config.Errorf("%s: %v", text, err)
		}
	}
	return assignments, nil
}

func parseAssignment(text string) (a Assignment, err error) {
	at := strings.LastIndex(text, "=") // A tag may hold one too.
	if at < 0 {
		return a, errors.New("write KEY=VALUE, as in concurrency=8 or rate=500")
	}
	key, name, dotted := strings.Cut(strings.TrimSpace(text[:at]), ".")
	key = strings.ToLower(key)
	if dotted {
		key += "."
	}
	value := strings.ToLower(strings.TrimSpace(text[at+1:]))
	a = Assignment{Key: key + name, FromConfig: value == "config"}

	parse := parseRate
	switch {
	case key == KeySuspended:
		parse = parseSwitch
	case key == KeyConcurrency:
		parse = parseConcurrency
	case key != KeyRate && (name == "" || key != KeyTopicRate && key != KeyTagRate):
		return a, errors.New("the keys are concurrency, rate, topic-rates.TOPIC, tag-rates.TAG and suspended; " +
			"change any other in the config file")
	}
	if !a.FromConfig {
		a.Value, err = parse(value)
	}
	return a, err
}

func parseSwitch(text string) (float64, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return 0, errors.New("write true or false")
	}
	return number(on), nil
}

func parseConcurrency(text string) (float64, error) {
	workers, err := strconv.Atoi(text)
	if err != nil {
		return 0, errors.New("write a whole number of workers")
	}
	return float64(workers), config.CheckConcurrency(workers)
}

func parseRate(text string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSuffix(text, "/s"), 64)
	if err != nil {
		return 0, errors.New("write a number of messages a second, or 0 for no limit")
	}
	return rate, config.CheckRate(rate)
}

func number(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
