// Package initcmd is `mqdual init`, which writes a first config.
package initcmd

import (
	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
)

// Command is `mqdual init`.
func Command(env *base.Env) *cobra.Command {
	var options Options
	command := &cobra.Command{
		Use:   "init [PATH...]",
		Short: "Write a first mqdual.yaml from running clusters or from a repository",
		Long: `Write a commented mqdual.yaml, or the file that --config names. It never overwrites a file.

Clusters given with -n are asked, and their brokers are pinned. Paths are read offline, as lint
reads them: their clusters and environments are taken over, and their consumers are written as
comments. Secrets are written as ${VARIABLE} references. With neither, init uses NAMESRV_ADDR, or
else reads the current folder.`,
		Example: `  mqdual init -n orders=ns1.example:9876 -n logistics=ns3.example:9876
  mqdual init billing/ shipping/
  mqdual init --stdout -n 'orders=ns1.example:9876;ns2.example:9876' .`,
		RunE: func(command *cobra.Command, paths []string) error {
			options.Paths = paths
			return run(command.Context(), env, options)
		},
	}
	command.Flags().BoolVar(&options.Stdout, "stdout", false, "print the config, and write no file")
	return command
}
