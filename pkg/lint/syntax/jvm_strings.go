package syntax

import (
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/mqdual/mqdual/pkg/lint"
)

const tripleQuote = `"""`

// templateLevels is what one ${...} counts towards maxNesting. It is high because the text is read
// again for each template that it is in.
const templateLevels = 50

// quoted reads a literal of one line, and returns what stands between its quotes.
func (l *lexer) quoted(quote string) string {
	l.next++
	start := l.next
	for l.next < len(l.text) && !l.at(quote) && !l.at("\n") {
		l.skipStringPart(true)
	}
	text := l.text[start:l.next]
	if l.at(quote) {
		l.next++
	}
	return text
}

// textBlock reads a literal in triple quotes, and returns its text without the space around it.
func (l *lexer) textBlock() string {
	l.advance(len(tripleQuote))
	start := l.next
	// Of more than three quotes, the last three end it.
	for l.next < len(l.text) && (!l.at(tripleQuote) || l.at(tripleQuote+`"`)) {
		l.skipStringPart(!l.kotlin)
	}
	text := l.text[start:l.next]
	l.advance(len(tripleQuote))
	return strings.TrimSpace(text)
}

// skipStringPart passes an escape, a Kotlin ${...} or else one byte.
func (l *lexer) skipStringPart(hasEscapes bool) {
	switch {
	case hasEscapes && l.at(`\`):
		l.advance(2)
	case l.kotlin && l.at("${"):
		l.skipTemplate()
	default:
		l.next++
	}
}

// skipTemplate passes a ${...}, whose code may hold strings and braces of its own.
func (l *lexer) skipTemplate() {
	if l.templates*templateLevels >= maxNesting {
		l.tooDeep = true
		l.next = len(l.text)
		return
	}
	l.templates++
	l.advance(len("${"))
	for depth := 1; depth > 0; {
		switch t, found := l.token(); {
		case !found, t.is("}"):
			depth--
		case t.is("{"):
			depth++
		}
	}
	l.templates--
}

// template reads a Kotlin string, in which $name and ${expression} are code.
func (p *parser) template(t token) *Node {
	joined := node(Operator, "+", t.offset)
	addLiteral := func(text string) {
		if !t.raw {
			text = unescape(text)
		}
		joined.Args = append(joined.Args, node(Literal, text, t.offset))
	}
	l := &lexer{text: t.text, kotlin: true}
	literalStart := 0
	for l.next < len(l.text) {
		start := l.next
		code, isCode := l.templateCode(!t.raw)
		if isCode {
			addLiteral(t.text[literalStart:start])
			joined.Args = append(joined.Args, p.embeddedExpression(code, t.offset))
			literalStart = l.next
		}
	}
	addLiteral(t.text[literalStart:])
	return joined
}

// templateCode passes one part of a Kotlin string, and returns its code if it is $name or ${code}.
func (l *lexer) templateCode(hasEscapes bool) (code string, isCode bool) {
	start := l.next
	l.skipStringPart(hasEscapes)
	part := l.text[start:l.next]
	if inner, braced := strings.CutPrefix(part, "${"); braced {
		return strings.TrimSuffix(inner, "}"), true
	}
	if part != "$" || l.next == len(l.text) || isDigit(rune(l.text[l.next])) {
		return "", false
	}
	name := l.take(func(r rune) bool { return r != '$' && continuesName(r) })
	return name, name != ""
}

// embeddedExpression parses the code of a template. All of it is placed at the string's offset.
func (p *parser) embeddedExpression(code string, offset int) *Node {
	inner := newParser(p.file, code, true)
	inner.depth = p.depth
	for i := range inner.tokens {
		inner.tokens[i].offset = offset
	}
	expression := inner.expression()
	p.tooDeep = p.tooDeep || inner.tooDeep
	return expression
}

var escapes = lint.Pattern(`(?s)(?:\\u[0-9a-fA-F]{4})+|\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)

// unescape reads the escapes of Java and Kotlin. An unknown one stands for its second character.
func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	return escapes().ReplaceAllStringFunc(text, func(escape string) string {
		rest := escape[1:]
		if len(rest) > 1 && rest[0] == 'u' {
			return decodeUTF16(escape)
		}
		if code, err := strconv.ParseUint(rest, 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("btnfrs", rest); i >= 0 {
			return "\b\t\n\f\r "[i : i+1]
		}
		return strings.TrimPrefix(rest, "\n") // A backslash joins two lines of a text block.
	})
}

// decodeUTF16 reads a row of \uXXXX, of which two may make one character.
func decodeUTF16(escapes string) string {
	var units []uint16
	for digits := range strings.SplitSeq(escapes[len(`\u`):], `\u`) {
		unit, _ := strconv.ParseUint(digits, 16, 16) // The pattern has checked the digits.
		units = append(units, uint16(unit))
	}
	return string(utf16.Decode(units))
}
