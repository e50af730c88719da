package syntax

import (
	"encoding/xml"
	"io"
	"strings"

	"github.com/mqdual/mqdual/pkg/lint"
)

// Element is an XML element and its place.
type Element struct {
	Name, Text string
	// Attributes are those without a namespace, and Qualified the others, in order.
	Attributes map[string]string
	Qualified  []xml.Attr
	Children   []*Element
	Offset     int
}

// UnmarshalXML keeps the offsets that decoding into plain structs would lose.
func (e *Element) UnmarshalXML(decoder *xml.Decoder, start xml.StartElement) error {
	var text strings.Builder
	e.Name = start.Name.Local
	e.Attributes = map[string]string{}
	for _, attribute := range start.Attr {
		if attribute.Name.Space == "" {
			e.Attributes[attribute.Name.Local] = attribute.Value
		} else {
			e.Qualified = append(e.Qualified, attribute)
		}
	}
	for {
		offset := int(decoder.InputOffset())
		next, err := decoder.Token()
		switch t := next.(type) {
		case xml.StartElement:
			child := &Element{Offset: offset}
			e.Children = append(e.Children, child)
			err = decoder.DecodeElement(child, &t)
		case xml.CharData:
			text.Write(t)
		case xml.EndElement:
			e.Text = strings.TrimSpace(text.String())
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// Child follows names down from an element, and returns an empty one where a name is missing.
func (e *Element) Child(names ...string) *Element {
	for _, name := range names {
		found := &Element{}
		for _, child := range e.Children {
			if child.Name == name {
				found = child
			}
		}
		e = found
	}
	return e
}

// ParseXML returns the root element.
func ParseXML(source *lint.Source) (*Element, error) {
	decoder := xml.NewDecoder(strings.NewReader(source.Text))
	decoder.Strict = false
	// The text is UTF-8 by now, whatever it declares.
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	root := &Element{}
	return root, decoder.Decode(root)
}
