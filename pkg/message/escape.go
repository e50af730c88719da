package message

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// c1Lead starts U+0080 to U+00BF, the first half of which terminals obey as control codes.
const c1Lead = 0xC2

// appendString writes a JSON string, with U+FFFD for bytes that are not UTF-8.
func appendString(dst []byte, s string) []byte {
	if isPlain(s) {
		return append(append(append(dst, '"'), s...), '"')
	}
	quoted, valid := appendText(dst, asBytes(s))
	if !valid {
		quoted, _ = appendText(dst, []byte(strings.ToValidUTF8(s, "\uFFFD")))
	}
	return quoted
}

// appendText writes a JSON string, or reports that text is not UTF-8.
func appendText(dst, text []byte) (quoted []byte, valid bool) {
	plain := plainBlocks(text)
	dst = append(append(dst, '"'), text[:plain]...)
	text = text[plain:]
	if len(text) > 0 && !utf8.Valid(text) {
		return nil, false
	}
	for len(text) > 0 {
		dst = slices.Grow(dst, len(text)+wordRoom)
		written, read := spellWords(dst[len(dst):cap(dst)], text)
		dst, text = dst[:len(dst)+written], text[read:]
		for after := max(len(text)-8, 0); len(text) > after; {
			dst, text = spellOne(dst, text)
		}
	}
	return append(dst, '"'), true
}

// spelling is how JSON writes one byte of UTF-8: up to two bytes in its low half, and their number
// in its top byte.
type spelling uint32

// needsUnicodeEscape marks the bytes that may need a \u escape.
const needsUnicodeEscape spelling = 1 << 16

func (s spelling) size() uint8 { return uint8(s >> 24) }

var spellings = func() (table [256]spelling) {
	for c := range spelling(256) {
		table[c] = 1<<24 | c
		if c < ' ' || c == 0x7F || c == c1Lead {
			table[c] = needsUnicodeEscape
		}
	}
	for c, letter := range map[byte]spelling{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'} {
		table[c] = 2<<24 | letter<<8 | '\\'
	}
	return table
}()

// wordRoom is more than a uint8 can index, which spares spellWords its bounds checks.
const wordRoom = 258

// spellWords goes eight bytes at a time, until it meets needsUnicodeEscape or runs short of text or room. It
// does not branch on a byte: quotes come too often, and too irregularly, to be predicted.
func spellWords(out, text []byte) (written, read int) {
	for ; read+8 <= len(text) && written+wordRoom <= len(out); read += 8 {
		word := (*[8]byte)(text[read:])
		room := (*[wordRoom]byte)(out[written:])
		var size uint8
		var seen spelling
		put := func(c byte) {
			s := spellings[c]
			binary.LittleEndian.PutUint16(room[size:], uint16(s))
			size += s.size()
			seen |= s
		}
		put(word[0])
		put(word[1])
		put(word[2])
		put(word[3])
		put(word[4])
		put(word[5])
		put(word[6])
		put(word[7])
		if seen&needsUnicodeEscape != 0 {
			break
		}
		written += int(size)
	}
	return written, read
}

// spellOne writes the start of text, which is UTF-8 or the rest of it.
func spellOne(dst, text []byte) (longer, rest []byte) {
	const hex = "0123456789abcdef"
	c := text[0]
	switch s := spellings[c]; {
	case s != needsUnicodeEscape:
		return binary.LittleEndian.AppendUint16(dst, uint16(s))[:len(dst)+int(s.size())], text[1:]
	case c == c1Lead && text[1] >= 0xA0:
		return append(dst, c, text[1]), text[2:]
	case c == c1Lead:
		c, text = text[1], text[1:]
	}
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15]), text[1:]
}

// Plain text is examined eight bytes at a time, as one word. The high bit of each byte holds its
// verdict. A borrow or carry can mark a further byte, but only in a word that has a true mark.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// unprintable marks the bytes outside printable ASCII, in bits that highs selects.
func unprintable(word uint64) uint64 { return (word - ' '*ones) | (word + ones) }

// awkward marks the bytes that are not printable ASCII, or need an escape.
func awkward(word uint64) uint64 {
	return (unprintable(word) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)) & highs
}

// isPlain reports whether no byte is awkward. Its last word overlaps the others.
func isPlain(text string) bool {
	marks := awkward(lastWord(text))
	for rest := asBytes(text); len(rest) > 8; rest = rest[8:] {
		marks |= awkward(binary.LittleEndian.Uint64(rest))
	}
	return marks == 0
}

// lastWord pads a short text with spaces.
func lastWord(text string) uint64 {
	if len(text) >= 8 {
		return binary.LittleEndian.Uint64(asBytes(text[len(text)-8:]))
	}
	word := uint64(' ' * ones)
	for i := range len(text) {
		word = word<<8 | uint64(text[i])
	}
	return word
}

func asBytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// plainBlocks counts the leading bytes that are not awkward, in whole blocks.
func plainBlocks(text []byte) (plain int) {
	const block = 32
	if len(text) < 2*block {
		return 0
	}
	for _, c := range []byte{'"', '\\'} {
		if i := bytes.IndexByte(text, c); i >= 0 {
			text = text[:i]
		}
	}
	for le := binary.LittleEndian; len(text) >= block; text, plain = text[block:], plain+block {
		first := unprintable(le.Uint64(text)) | unprintable(le.Uint64(text[8:]))
		second := unprintable(le.Uint64(text[16:])) | unprintable(le.Uint64(text[24:]))
		if (first|second)&highs != 0 {
			break
		}
	}
	return plain
}
