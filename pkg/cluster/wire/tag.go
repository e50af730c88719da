package wire

import "unicode/utf16"

// TagHash is Java's String.hashCode, which is all that a broker compares of a tag.
func TagHash(tag string) (hash int32) {
	for _, unit := range utf16.Encode([]rune(tag)) {
		hash = 31*hash + int32(unit)
	}
	return hash
}
