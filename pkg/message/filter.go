package message

import (
	"slices"
	"strings"
)

const sqlPrefix = "sql:"

// Filter selects the messages of a subscription. The zero Filter selects all of them.
type Filter struct {
	// Tags are the accepted tags, in the order written, without repeats.
	Tags []string
	// SQL is an SQL92 condition that the broker evaluates. It excludes Tags.
	SQL string
}

// ParseFilter reads "*", "A || B" or "sql: condition".
func ParseFilter(text string) Filter {
	text = strings.TrimSpace(text)
	if len(text) > len(sqlPrefix) && strings.EqualFold(text[:len(sqlPrefix)], sqlPrefix) {
		return Filter{SQL: strings.TrimSpace(text[len(sqlPrefix):])}
	}
	return ParseTags(text)
}

// ParseTags reads a tag expression as a broker does: only "||" separates, so "A,B" is one tag.
func ParseTags(text string) Filter {
	var filter Filter
	if strings.TrimSpace(text) == "*" {
		return filter
	}
	for tag := range strings.SplitSeq(text, "||") {
		tag = strings.TrimSpace(tag)
		if tag != "" && !slices.Contains(filter.Tags, tag) {
			filter.Tags = append(filter.Tags, tag)
		}
	}
	return filter
}

// String is the form that ParseFilter reads.
func (f Filter) String() string {
	switch {
	case f.SQL != "":
		return sqlPrefix + " " + f.SQL
	case len(f.Tags) == 0:
		return "*"
	}
	return strings.Join(f.Tags, " || ")
}

// SelectsAll reports whether the filter is "*".
func (f Filter) SelectsAll() bool { return f.SQL == "" && len(f.Tags) == 0 }

// Equal reports whether both filters select the same messages: the order of tags does not count.
func (f Filter) Equal(other Filter) bool {
	return f.SQL == other.SQL &&
		slices.Equal(slices.Sorted(slices.Values(f.Tags)), slices.Sorted(slices.Values(other.Tags)))
}

// AcceptsTag rechecks a message that the broker selected, as the broker compares only hashes.
func (f Filter) AcceptsTag(m *Message) bool {
	return len(f.Tags) == 0 || slices.Contains(f.Tags, m.Tag())
}
