package base

import (
	"errors"
	"strings"
)

// ListFlag is a repeatable flag of names, which may also be separated by commas. It refuses a blank
// one, so that an unset variable in a script cannot change what a command selects.
type ListFlag []string

// Type implements pflag.Value.
func (*ListFlag) Type() string { return "strings" }

func (f *ListFlag) String() string { return strings.Join(*f, ",") }

// Set implements pflag.Value.
func (f *ListFlag) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			return errors.New("it is empty; give it a value, or leave the flag out")
		}
		*f = append(*f, name)
	}
	return nil
}
