package change

import "fmt"

// Confirm refuses unless the user, at a prompt or with --confirm, gave exactly the cluster's name.
func Confirm(cluster, given string) error {
	switch given {
	case cluster:
		return nil
	case "":
		return &Refusal{
			Reason: "writing to cluster " + cluster + " was not confirmed",
			Next:   fmt.Sprintf("Type its name at the prompt on a terminal, or add --confirm %s.", cluster),
		}
	}
	return &Refusal{
		Reason: fmt.Sprintf("you confirmed %q, but the cluster is %q", given, cluster),
		Next:   "Check which cluster you mean, and run the command again.",
	}
}
