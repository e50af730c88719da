// Package props reads configuration files as layers of properties, and resolves keys and
// placeholders through them as Spring does.
package props

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/magiconair/properties"

	"github.com/mqdual/mqdual/pkg/lint"
)

// Entry is one property as it is written.
type Entry struct {
	Key, Text string
	At        lint.Location
}

// Layer is one document of a file, or one set of variables. A later entry beats an earlier one.
type Layer struct {
	Entries []Entry
	// Variables is set for environment variables, where ROCKETMQ_NAMESERVER is rocketmq.name-server.
	Variables bool
	// Specific is set for a layer that only some environments have.
	Specific bool
}

// Text returns a key's text without expanding it, or "".
func (l Layer) Text(key string) (text string) {
	key = Relaxed(key)
	for _, entry := range l.Entries {
		if l.Variables && variableName(entry.Key) == variableName(key) || Relaxed(entry.Key) == key {
			text = entry.Text
		}
	}
	return text
}

// Profiles is the expression under which a document is active, or "".
func (l Layer) Profiles() string {
	return cmp.Or(l.Text("spring.config.activate.on-profile"), l.Text("spring.profiles"))
}

// Relaxed spells all the forms of a key alike: a.name-server[0] and a.nameServer.0.
func Relaxed(key string) string {
	return strings.Map(func(r rune) rune {
		switch r {
		case '-', '_', ']':
			return -1
		case '[':
			return '.'
		}
		return r
	}, strings.ToLower(key))
}

func variableName(key string) string { return strings.ReplaceAll(Relaxed(key), ".", "") }

// Error is a file that does not parse. It never quotes a value.
type Error lint.Problem

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message) }

// IsFile reports whether Parse reads files of this name.
func IsFile(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".yml" || extension == ".yaml" || extension == ".properties"
}

// Parse reads the documents of a YAML or properties file. Its error is an *Error.
func Parse(source *lint.Source) ([]Layer, error) {
	return parse(source.File, source.Text, func(line, column int) lint.Location {
		return lint.Location{File: source.File, Line: line, Column: column}
	})
}

// locator turns a position in some text into one in the file that holds the text.
type locator func(line, column int) lint.Location

func parse(name, text string, at locator) ([]Layer, error) {
	if strings.EqualFold(path.Ext(name), ".properties") {
		return parseProperties(text, at)
	}
	documents, err := decodeYAML(text, at)
	if err != nil {
		return nil, err
	}
	layers := make([]Layer, len(documents))
	f := flattener{at: at}
	for i, document := range documents {
		layers[i], err = f.flatten(document)
		if err != nil {
			return nil, err
		}
	}
	return layers, nil
}

// parseProperties hands the library one logical line at a time, since it keeps no positions.
func parseProperties(text string, at locator) ([]Layer, error) {
	layers := []Layer{{}}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	lines := strings.Split(maskTemplates(text), "\n")
	for i := 0; i < len(lines); i++ {
		trimmed := strings.TrimSpace(lines[i])
		first := i
		if trimmed == "#---" || trimmed == "!---" {
			layers = append(layers, Layer{})
		}
		if trimmed == "" || strings.ContainsRune("#!=:", rune(trimmed[0])) {
			continue
		}
		for i+1 < len(lines) && (len(lines[i])-len(strings.TrimRight(lines[i], `\`)))%2 == 1 {
			i++
		}
		place := at(first+1, strings.Index(lines[first], trimmed)+1)
		parsed, err := loader.LoadBytes([]byte(strings.Join(lines[first:i+1], "\n") + "\n"))
		if err != nil {
			return nil, &Error{place, `not a valid property; write a backslash as \\`}
		}
		last := &layers[len(layers)-1]
		for key, value := range parsed.Map() {
			last.Entries = append(last.Entries, Entry{key, strings.TrimSpace(value), place})
		}
	}
	return layers, nil
}
