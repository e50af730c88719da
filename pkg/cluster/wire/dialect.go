package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// RocketMQ writes bodies with fastjson, which uses numbers and whole objects as map keys:
//
//	{"offsetTable":{{"brokerName":"a","queueId":0,"topic":"T"}:5}}
//
// Unmarshal turns such keys into strings for encoding/json, and QueueMap writes them.

// Unmarshal decodes a body. An object key arrives as a string that holds its JSON.
func Unmarshal(body []byte, into any) error {
	if err := json.Unmarshal(standardJSON(body), into); err != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return nil
}

func standardJSON(body []byte) []byte {
	out := make([]byte, 0, len(body)+len(body)/4)
	var open []byte // The brackets around the current place.
	atKey := false
	for i := 0; i < len(body); {
		c := body[i]
		end := i + 1
		switch {
		case c <= ' ':
			out = append(out, c)
			i = end
			continue
		case c == '"':
			end = valueEnd(body, i)
			out = append(out, body[i:end]...)
		case atKey && c != '}':
			end = valueEnd(body, i)
			key, _ := json.Marshal(string(body[i:end])) // A string always encodes.
			out = append(out, key...)
		case bytes.HasPrefix(body[i:], []byte(`{"$ref":`)):
			// A reference to an earlier object. As a string it fails the decoding of a field that
			// is needed, where an empty object would pass for zero.
			end = valueEnd(body, i)
			out = append(out, `"$ref"`...)
		case c == '{' || c == '[':
			open = append(open, c)
			out = append(out, c)
		case (c == '}' || c == ']') && len(open) > 0:
			open = open[:len(open)-1]
			out = append(out, c)
		default:
			out = append(out, c)
		}
		atKey = end == i+1 && (c == '{' || c == ',') && len(open) > 0 && open[len(open)-1] == '{'
		i = end
	}
	return out
}

// valueEnd returns the index after the string, object or bare word that begins at start.
func valueEnd(body []byte, start int) int {
	depth, inString := 0, false
	for i := start; i < len(body); i++ {
		switch c := body[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
			if !inString && depth == 0 {
				return i + 1
			}
		case inString:
		case c == '{':
			depth++
		case c == '}':
			depth--
			if depth <= 0 {
				return i + 1
			}
		case depth == 0 && i > start && (c == ':' || c <= ' '):
			return i
		}
	}
	return len(body)
}

// Queue is a queue as bodies name it.
type Queue struct {
	BrokerName string `json:"brokerName"`
	QueueID    int    `json:"queueId"`
	Topic      string `json:"topic"`
}

// QueueMap is a map whose keys are queue objects.
type QueueMap[V any] map[Queue]V

// UnmarshalJSON reads the form that Unmarshal produces.
func (m *QueueMap[V]) UnmarshalJSON(data []byte) error {
	var byText map[string]V
	if err := json.Unmarshal(data, &byText); err != nil {
		return err
	}
	*m = make(QueueMap[V], len(byText))
	for text, value := range byText {
		var queue Queue
		if err := json.Unmarshal([]byte(text), &queue); err != nil {
			return fmt.Errorf("queue key: %w", err)
		}
		if queue.Topic == "" {
			return fmt.Errorf("queue key %q names no queue", text)
		}
		(*m)[queue] = value
	}
	return nil
}

// Dialect encodes the map with raw object keys, the only form that brokers read. It is not JSON,
// so the caller splices it into a body as text.
func (m QueueMap[V]) Dialect() []byte {
	entries := make([][]byte, 0, len(m))
	for queue, value := range m {
		entries = append(entries, fmt.Appendf(nil, "%s:%s", Marshal(queue), Marshal(value)))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(entries, []byte(",")))
}

// Marshal encodes a body made of plain structs, maps, strings and integers, which cannot fail.
func Marshal(body any) []byte {
	data, err := json.Marshal(body)
	if err != nil {
		panic(fmt.Sprintf("wire: %T is not a plain body: %v", body, err))
	}
	return data
}
