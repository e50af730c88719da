package wire_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

func readFrame(data []byte) (*wire.Frame, error) {
	frame, err := wire.ReadFrame(bufio.NewReader(bytes.NewReader(data)))
	if err == nil {
		frame.Memory = nil
	}
	return frame, err
}

func rawFrame(kind byte, header, body string) []byte {
	data := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	return append(binary.BigEndian.AppendUint32(data, uint32(kind)<<24|uint32(len(header))), header+body...)
}

const (
	binaryHeader = "\x00\x13\x09\x01\x97\x00\x00\x00\x07\x00\x00\x00\x01" + "\x00\x00\x00\x03好" + "\x00\x00\x00\x09\x00\x01n\x00\x00\x00\x0212"
	jsonHeader   = `{"code":19,"extFields":{"n":"12"},"flag":1,"language":"JAVA","opaque":7,"remark":"\u597d","serializeTypeCurrentRPC":"JSON","version":407}`
)

func TestBothHeaderFormsAsBrokersWriteThem(t *testing.T) {
	want := wire.Frame{Code: 19, Version: 407, Opaque: 7, Reply: true, Remark: "好", Fields: wire.Fields{wire.Number("n", 12)}, Body: []byte("body")}
	if got := want.Append(nil); !bytes.Equal(got, rawFrame(1, binaryHeader, "body")) {
		t.Errorf("wrote %q", got)
	}
	for kind, header := range []string{jsonHeader, binaryHeader} {
		want.JSON = kind == 0
		if got, err := readFrame(rawFrame(byte(kind), header, "body")); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("kind %d: got %+v, %v", kind, got, err)
		}
	}
}

func TestFramesSurviveAStreamThatArrivesByteByByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var frames []wire.Frame
		var fields []map[string]string
		for range rapid.IntRange(1, 3).Draw(t, "frames") {
			frame := wire.Frame{
				Code: rapid.IntRange(0, 1<<15-1).Draw(t, "code"), Version: rapid.IntRange(1, 1<<15-1).Draw(t, "version"),
				Opaque: rapid.Int32().Draw(t, "opaque"), Remark: rapid.String().Draw(t, "remark"), Body: []byte(rapid.String().Draw(t, "body")),
				Reply: rapid.Bool().Draw(t, "reply"), OneWay: rapid.Bool().Draw(t, "one way"), JSON: rapid.Bool().Draw(t, "json"),
			}
			values := rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "fields")
			for name, value := range values {
				frame.Fields = append(frame.Fields, wire.Text(name, value))
			}
			stream, frame.Fields = frame.Append(stream), nil
			maps.DeleteFunc(values, func(_, value string) bool { return value == "" })
			frames, fields = append(frames, frame), append(fields, values)
		}
		reader := bufio.NewReader(iotest.OneByteReader(bytes.NewReader(stream)))
		for i, want := range frames {
			got, err := wire.ReadFrame(reader)
			if err != nil {
				t.Fatal(err)
			}
			values := map[string]string{}
			for _, field := range got.Fields {
				values[field.Name] = field.Value
			}
			if got.Fields, got.Memory = nil, nil; !reflect.DeepEqual(*got, want) || !maps.Equal(values, fields[i]) {
				t.Fatalf("got %+v %q, want %+v %q", got, values, want, fields[i])
			}
		}
	})
}

func TestBadFramesAreRefused(t *testing.T) {
	for name, test := range map[string]struct {
		data []byte
		kind error
		says string
	}{
		"HTTP":                  {[]byte("HTTP/1.1 400 Bad Request\r\n"), wire.ErrMalformed, "HTTP/1.1"},
		"TLS alert":             {[]byte("\x15\x03\x03\x00\x02\x02\x50\x00"), wire.ErrMalformed, "tls setting"},
		"oversized":             {[]byte("\x7f\xff\xff\xff\x01\x00\x00\x15"), wire.ErrMalformed, "over the limit"},
		"zero length":           {make([]byte, 8), wire.ErrMalformed, ""},
		"short binary header":   {rawFrame(1, binaryHeader[:20], ""), wire.ErrMalformed, "header"},
		"field past its header": {rawFrame(1, strings.Replace(binaryHeader, "\x0212", "\x0312", 1), "3"), wire.ErrMalformed, "header"},
		"JSON without a code":   {rawFrame(0, `{"opaque":1,"flag":1}`, ""), wire.ErrMalformed, "header"},
		"cut short":             {rawFrame(1, binaryHeader, "body")[:30], io.ErrUnexpectedEOF, ""},
	} {
		if _, err := readFrame(test.data); !errors.Is(err, test.kind) || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestMissingNumberIsNotZero(t *testing.T) {
	for _, fields := range []wire.Fields{nil, {wire.Text("offset", "null")}} {
		if _, err := fields.Int("offset"); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%v: got %v", fields, err)
		}
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add(byte(0), jsonHeader, "body")
	f.Add(byte(1), binaryHeader, "")
	f.Fuzz(func(t *testing.T, kind byte, header, body string) {
		frame, err := readFrame(rawFrame(kind, header, body))
		if err != nil && !errors.Is(err, wire.ErrMalformed) || err == nil && string(frame.Body) != body {
			t.Fatalf("got %+v, %v", frame, err)
		}
	})
}

func TestTagHashIsJavas(t *testing.T) {
	for tag, want := range map[string]int32{"": 0, "Aa": 2112, "BB": 2112, "支付": 0x652F*31 + 0x4ED8, "😀": 0xD83D*31 + 0xDE00, "polygenelubricants": -1 << 31} {
		if got := wire.TagHash(tag); got != want {
			t.Errorf("%q: got %d, want %d", tag, got, want)
		}
	}
}
