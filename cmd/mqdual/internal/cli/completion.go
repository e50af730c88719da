package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/ui"
	"github.com/mqdual/mqdual/pkg/config"
)

// addCompletions offers the config's names wherever a command takes one. It contacts nothing.
func addCompletions(env *base.Env, command *cobra.Command) {
	clusters := completeFrom(env, (*config.Config).ClusterNames)
	consumers := completeFrom(env, (*config.Config).ConsumerNames)
	groups := completeFrom(env, groupNames)
	for flag, complete := range map[string]cobra.CompletionFunc{"cluster": clusters, "only": consumers, "group": groups} {
		if command.LocalFlags().Lookup(flag) != nil {
			_ = command.RegisterFlagCompletionFunc(flag, complete) // It exists, and has no other.
		}
	}
	switch _, arguments, _ := strings.Cut(command.Use, " "); {
	case strings.HasPrefix(arguments, "CONSUMER"):
		command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return consumers(command, args, typed)
		}
	case strings.HasPrefix(arguments, "CLUSTER/"):
		command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			names, directive := clusters(command, args, typed)
			for i := range names {
				names[i] += "/"
			}
			return names, directive | cobra.ShellCompDirectiveNoSpace
		}
	}
	for _, child := range command.Commands() {
		addCompletions(env, child)
	}
}

func completeFrom(env *base.Env, names func(*config.Config) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		cfg, err := env.LoadConfig()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		unfit := func(name string) bool { return !strings.HasPrefix(name, typed) || ui.Safe(name) != name }
		return slices.DeleteFunc(names(cfg), unfit), cobra.ShellCompDirectiveNoFileComp
	}
}

func groupNames(cfg *config.Config) []string {
	var groups []string
	for _, consumer := range cfg.Consumers {
		groups = append(groups, consumer.Group)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
