package message

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
)

// MarshalJSON returns the message's JSON line, without the newline.
func (m *Message) MarshalJSON() ([]byte, error) { return m.AppendJSON(nil), nil }

// AppendJSON appends the message as one JSON object. Control characters are always escaped, so
// the result is safe to show on a terminal. It is written by hand because encoding is most of
// what `mqdual run` spends its time on.
func (m *Message) AppendJSON(dst []byte) []byte {
	dst = append(dst, `{"cluster":`...)
	clusterStart := len(dst)
	dst = appendString(dst, m.Cluster)
	clusterEnd := len(dst) - 1 // Before the closing quote.
	dst = appendString(append(dst, `,"topic":`...), m.Topic)

	var room [32]property
	properties := firstOfEachName(room[:0], m.Properties)
	dst = appendString(append(dst, `,"tag":`...), valueOf(properties, PropertyTags))
	dst = append(dst, `,"keys":[`...)
	for key := range strings.SplitSeq(valueOf(properties, PropertyKeys), " ") {
		if key != "" {
			dst = appendString(appendComma(dst, '['), key)
		}
	}
	id := valueOf(properties, PropertyUniqueKey)
	fingerprint := m.original(id).Fingerprint
	if id == "" {
		id = m.OriginID()
	}
	dst = appendString(append(dst, `],"id":`...), id)
	if origin := valueOf(properties, PropertyOriginID); origin != "" {
		dst = appendString(append(dst, `,"origin_id":`...), origin)
	} else {
		dst = append(m.appendOffsetID(append(dst, `,"origin_id":"`...)), '"')
	}
	dst = append(append(dst, `,"unique_key":`...), dst[clusterStart:clusterEnd]...)
	dst = append(appendFingerprint(dst, fingerprint), '"')
	dst = appendString(append(dst, `,"broker":`...), m.Broker)
	dst = strconv.AppendInt(append(dst, `,"queue":`...), int64(m.Queue), 10)
	dst = strconv.AppendInt(append(dst, `,"offset":`...), m.Offset, 10)
	dst = appendTime(append(dst, `,"stored_at":`...), m.StoredMillis)
	dst = strconv.AppendInt(append(dst, `,"attempt":`...), int64(m.Attempt), 10)

	dst = append(dst, `,"properties":{`...)
	for _, p := range properties {
		dst = appendString(appendComma(dst, '{'), p.name)
		dst = appendString(append(dst, ':'), p.value)
	}

	withBody, valid := appendText(append(dst, `},"body":`...), m.Body)
	if valid {
		return append(withBody, '}')
	}
	dst = base64.StdEncoding.AppendEncode(append(dst, `},"body_base64":"`...), m.Body)
	return append(dst, `"}`...)
}

type property struct{ name, value string }

func firstOfEachName(list []property, stored Properties) []property {
	// seen marks the hashes of the names so far, which spares nearly every search of the list.
	var seen [256]bool
	for name, value := range stored.All() {
		hash := uint8((lastWord(name) + uint64(len(name))) * 0x9E3779B97F4A7C15 >> 56)
		if !seen[hash] || !slices.ContainsFunc(list, func(p property) bool { return p.name == name }) {
			list = append(list, property{name, value})
		}
		seen[hash] = true
	}
	return list
}

func valueOf(list []property, name string) string {
	for _, p := range list {
		if p.name == name {
			return p.value
		}
	}
	return ""
}

// appendComma separates an element from the one before, unless the list has just been opened.
func appendComma(dst []byte, opening byte) []byte {
	if dst[len(dst)-1] == opening {
		return dst
	}
	return append(dst, ',')
}
