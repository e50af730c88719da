package message

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEveryAwkwardCharacterIsFoundAtEveryPlace(t *testing.T) {
	pieces := []string{"\u0080", "\u009f", "\u00a0", "\u00ff", "订"}
	for c := range 256 {
		pieces = append(pieces, string([]byte{byte(c)}))
	}
	for _, piece := range pieces {
		for i := range 220 {
			// Quotes end the plain start, and double the size.
			place, filler := i/2, []string{"x", `"`}[i%2]
			text := strings.Repeat(filler, place) + piece + strings.Repeat(filler, 3*(109-place))
			quoted, valid := appendText(nil, []byte(text))
			if valid != utf8.ValidString(text) {
				t.Fatalf("%q at %d: valid is %v", piece, place, valid)
			}
			if short := text[max(place-i%11, 0):min(place+len(piece)+i%7, len(text))]; valid {
				if want, _ := appendText(nil, []byte(short)); string(appendString(nil, short)) != string(want) {
					t.Fatalf("%q: got %q", short, appendString(nil, short))
				}
			}
			var back string
			if valid && (json.Unmarshal(quoted, &back) != nil || back != text || strings.ContainsFunc(string(quoted), unicode.IsControl)) {
				t.Fatalf("%q at %d: got %q", piece, place, quoted)
			}
		}
	}
}
