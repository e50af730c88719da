// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to a mistyped one, or "" when none is known.
func Nearest(name string, known []string) string {
	best, bestDistance := "", 0
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
		if best == "" || distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

// Hint is an ending for an error message: `; did you mean "orders"?`, or "" when no name is known.
func Hint(name string, known []string) string {
	if nearest := Nearest(name, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// Resembles reports whether a name is one of the known ones but for a slip of the hand, its letter
// case, or its hyphens and underscores.
func Resembles(name string, known []string) bool {
	plain := func(text string) string { return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text)) }
	return slices.ContainsFunc(known, func(candidate string) bool {
		return levenshtein.ComputeDistance(plain(name), plain(candidate)) <= min(2, len(candidate)/2)
	})
}
