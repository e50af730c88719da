package message_test

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/message"
)

func TestJSONLine(t *testing.T) {
	base := message.Message{
		Cluster: "orders", Topic: "T", Broker: "broker-a", Queue: 3, Offset: 1<<53 + 1, Attempt: 2, StoredMillis: 1798884000050,
		StoreHost: netip.MustParseAddrPort("10.0.0.1:10911"), CommitLogOffset: 255,
	}
	const place = `"origin_id":"0A00000100002A9F00000000000000FF","unique_key":"KEY","broker":"broker-a","queue":3,"offset":9007199254740993,"stored_at":"2027-01-02T10:00:00.050Z","attempt":2,`
	const bare = `"tag":"","keys":[],"id":"0A00000100002A9F00000000000000FF",` + place + `"properties":{},`
	for name, test := range map[string]struct{ properties, body, want string }{
		"empty":            {want: bare + `"body":""`},
		"not UTF-8":        {body: "ok\xff", want: bare + `"body_base64":"b2v/"`},
		"terminal escapes": {body: "\x1b[2J\u009b\x7f\n\"\\ ©", want: bare + `"body":"\u001b[2J\u009b\u007f\n\"\\ ©"`},
		"the first of a repeated property counts": {
			properties: "TAGS\x01支付\x02KEYS\x01a  b \x02UNIQ_KEY\x01own\x02UNIQ_KEY\x01batch", body: "<好>",
			want: `"tag":"支付","keys":["a","b"],"id":"own",` + place + `"properties":{"TAGS":"支付","KEYS":"a  b ","UNIQ_KEY":"own"},"body":"<好>"`,
		},
	} {
		m := base
		m.Properties, m.Body = message.Properties(test.properties), []byte(test.body)
		test.want = strings.Replace(test.want, `"KEY"`, `"`+m.UniqueKey()+`"`, 1)
		if got, want := string(m.AppendJSON([]byte("before "))), `before {"cluster":"orders","topic":"T",`+test.want+"}"; got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

// awkwardText is rich in the bytes that the encoder treats specially, at every alignment.
func awkwardText() *rapid.Generator[string] {
	piece := rapid.OneOf(
		rapid.SampledFrom([]string{`"`, `\`, "\n", "\x00", "\x1f", " ", "~", "\x7f", "\u0080", "\u009f", "\u00a0", "支付", "😀", "B", "plain text", "[", "{"}),
		rapid.String(),
	)
	return rapid.Custom(func(t *rapid.T) string {
		pieces := rapid.SliceOf(piece).Draw(t, "pieces")
		if rapid.IntRange(0, 4).Draw(t, "damage") == 4 {
			broken := rapid.SampledFrom([]string{"\xc2", "\xff", "\x80", "\xe6\x94", "\xed\xa0\x80"}).Draw(t, "broken")
			pieces = slices.Insert(pieces, rapid.IntRange(0, len(pieces)).Draw(t, "at"), broken)
		}
		return strings.Join(pieces, "")
	})
}

func TestJSONLineReadsBackWithTheStandardLibrary(t *testing.T) {
	name := rapid.OneOf(rapid.SampledFrom([]string{"TAGS", "KEYS", "UNIQ_KEY", "ORIGIN_MESSAGE_ID"}), rapid.StringMatching(`[ab"]{1,3}`))
	rapid.Check(t, func(t *rapid.T) {
		m := &message.Message{
			Cluster: awkwardText().Draw(t, "cluster"), Body: []byte(awkwardText().Draw(t, "body")),
			Offset: rapid.Int64Min(0).Draw(t, "offset"), StoredMillis: rapid.Int64Range(0, 1<<47).Draw(t, "stored"),
		}
		for range rapid.IntRange(0, 60).Draw(t, "properties") {
			m.Properties = m.Properties.With(name.Draw(t, "name"), awkwardText().Draw(t, "value"))
		}
		checkLine(t, m)
	})
}

func FuzzJSONLine(f *testing.F) {
	f.Add("TAGS\x01A\x02KEYS\x01k l\x02\x01\x02x", []byte("a \"body\" of 支付\u0085 text"))
	f.Add("a\x01\xff", []byte("\xc2"))
	f.Fuzz(func(t *testing.T, properties string, body []byte) {
		checkLine(t, &message.Message{Properties: message.Properties(properties), Body: body})
	})
}

func checkLine(t interface{ Fatalf(string, ...any) }, m *message.Message) {
	line := m.AppendJSON(nil)
	var got struct {
		Cluster, Tag, ID string
		UniqueKey        string `json:"unique_key"`
		Keys             []string
		Offset           int64
		StoredAt         time.Time `json:"stored_at"`
		Properties       map[string]string
		Body             *string
		BodyBase64       []byte `json:"body_base64"`
	}
	if err := json.Unmarshal(line, &got); err != nil || !utf8.Valid(line) || strings.ContainsFunc(string(line), unicode.IsControl) {
		t.Fatalf("%q is not one clean line of JSON: %v", line, err)
	}
	valid := func(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
	same := func(got, stored string) bool { return got == valid(stored) }
	namesAreText := !slices.ContainsFunc(slices.Collect(maps.Keys(m.Properties.Map())), func(name string) bool { return !utf8.ValidString(name) })
	switch {
	case !same(got.Cluster, m.Cluster) || !same(got.Tag, m.Tag()) || !same(got.ID, m.ID()) || got.ID == "" || !slices.EqualFunc(got.Keys, m.Keys(), same):
		t.Fatalf("wrong names in %s", line)
	case !same(got.UniqueKey, m.UniqueKey()):
		t.Fatalf("wrong unique key in %s", line)
	case got.Offset != m.Offset || !got.StoredAt.Equal(m.StoredAt()):
		t.Fatalf("wrong place in %s", line)
	case namesAreText && !maps.EqualFunc(got.Properties, m.Properties.Map(), same):
		t.Fatalf("wrong properties in %s", line)
	case utf8.Valid(m.Body) && (got.Body == nil || *got.Body != string(m.Body) || got.BodyBase64 != nil):
		t.Fatalf("wrong text body in %s", line)
	case !utf8.Valid(m.Body) && (got.Body != nil || !slices.Equal(got.BodyBase64, m.Body)):
		t.Fatalf("wrong binary body in %s", line)
	}
}
