package cli

import (
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
)

// Commands is the command tree.
func Commands() *cobra.Command { return rootCommand(new(base.Env)) }
