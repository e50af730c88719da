package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/pkg/config"
)

// addOutputFlag adds -o to a command and its subcommands. The first format is the default.
func addOutputFlag(command *cobra.Command, format *string, formats ...string) {
	*format = formats[0]
	command.PersistentFlags().VarP(choiceFlag{format, formats}, "output", "o", "output `FORMAT`: "+strings.Join(formats, ", "))
	// Registering fails only for a flag that is missing or has a completion.
	_ = command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
}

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

// durationFlag is a duration that also takes days, as in the config.
type durationFlag time.Duration

func (*durationFlag) Type() string { return "duration" }

func (f *durationFlag) String() string {
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

func (f *durationFlag) Set(text string) error {
	duration, err := config.ParseDuration(text)
	*f = durationFlag(duration)
	return err
}
