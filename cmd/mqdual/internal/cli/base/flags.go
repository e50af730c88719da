package base

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/message"
)

// AddOutputFlag adds -o to a command and its subcommands. The first format is the default.
func AddOutputFlag(command *cobra.Command, format *string, formats ...string) {
	*format = formats[0]
	command.PersistentFlags().VarP(choiceFlag{format, formats}, "output", "o", "output `FORMAT`: "+strings.Join(formats, ", "))
	// Registering fails only for a flag that is missing or has a completion.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

// ChoiceFlag is a string flag that takes one of the choices, in any case.
func ChoiceFlag(value *string, choices ...string) pflag.Value { return choiceFlag{value, choices} }

type choiceFlag struct {
	value   *string
	choices []string
}

func (f choiceFlag) String() string { return *f.value }
func (choiceFlag) Type() string     { return "string" }

func (f choiceFlag) Set(text string) error {
	if *f.value = strings.ToLower(text); !slices.Contains(f.choices, *f.value) {
		return fmt.Errorf("choose one of %s", strings.Join(f.choices, ", "))
	}
	return nil
}

// DurationFlag is a duration that also takes days, as in the config.
type DurationFlag time.Duration

// Type implements pflag.Value.
func (*DurationFlag) Type() string { return "duration" }

func (f *DurationFlag) String() string {
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

// Set implements pflag.Value.
func (f *DurationFlag) Set(text string) error {
	duration, err := config.ParseDuration(text)
	*f = DurationFlag(duration)
	return err
}

// OnceFlag is a string flag that a repeat cannot quietly replace.
func OnceFlag(value *string) pflag.Value { return onceFlag{value} }

type onceFlag struct{ value *string }

func (f onceFlag) String() string { return *f.value }
func (onceFlag) Type() string     { return "string" }

func (f onceFlag) Set(text string) error {
	if *f.value != "" && *f.value != text {
		return fmt.Errorf("it is already %q; give it once", *f.value)
	}
	*f.value = text
	return nil
}

// ParseQueueFlag reads the BROKER:ID of a --queue.
func ParseQueueFlag(text string) (broker string, id int, err error) {
	colon := strings.LastIndex(text, ":")
	if id, err = strconv.Atoi(text[colon+1:]); colon <= 0 || err != nil {
		return "", 0, config.Errorf("--queue %q is not BROKER:ID, as in broker-a:3", text)
	}
	return text[:colon], id, nil
}

// RefuseEmpty keeps an unset shell variable from widening what a command looks at.
func RefuseEmpty(given func(flag string) bool, values map[string]string) error {
	for flag, value := range values {
		if given(flag) && strings.TrimSpace(value) == "" {
			return config.Errorf("--%s is empty; give it a value, or leave it out", flag)
		}
	}
	return nil
}

// ParseTagFilter reads a --filter that mqdual can check by itself.
func ParseTagFilter(text string) (message.Filter, error) {
	filter := message.ParseFilter(text)
	if filter.SQL != "" {
		return filter, config.Errorf("--filter takes tags here, as in 'A || B', and no SQL")
	}
	return filter, nil
}
