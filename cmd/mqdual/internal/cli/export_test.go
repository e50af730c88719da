package cli

import "github.com/spf13/cobra"

// Commands is the command tree.
func Commands() *cobra.Command { return new(app).rootCommand() }
