package wire_test

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mqdual/mqdual/pkg/cluster/wire"
)

type offsetTable struct{ OffsetTable wire.QueueMap[int64] }

func TestDialectKeys(t *testing.T) {
	var addresses struct{ BrokerAddrs map[int64]string }
	err := wire.Unmarshal([]byte(`{"brokerAddrs":{0:"h1:10911", -1 : "{h2,}","2":"h3"}}`), &addresses)
	if want := map[int64]string{0: "h1:10911", -1: "{h2,}", 2: "h3"}; err != nil || !maps.Equal(addresses.BrokerAddrs, want) {
		t.Errorf("got %v, %v", addresses, err)
	}
	for _, body := range []string{
		`{"offsetTable":{{"brokerName":"a}\"","queueId":1,"topic":"T"}:9007199254740993}}`,
		"{\n\t\"offsetTable\":{{\n\t\t\"brokerName\":\"a}\\\"\",\n\t\t\"queueId\":1,\n\t\t\"topic\":\"T\"\n\t}:9007199254740993\n}\n}",
		`{"offsetTable":{"{\"brokerName\":\"a}\\\"\",\"queueId\":1,\"topic\":\"T\"}":9007199254740993}}`,
	} {
		var got offsetTable
		err := wire.Unmarshal([]byte(body), &got)
		if want := (wire.QueueMap[int64]{{BrokerName: `a}"`, QueueID: 1, Topic: "T"}: 1<<53 + 1}); err != nil || !maps.Equal(got.OffsetTable, want) {
			t.Errorf("%s: got %v, %v", body, got, err)
		}
	}
}

func TestBadBodiesAreErrorsAndNeverZero(t *testing.T) {
	const queue = `{"brokerName":"a","queueId":1,"topic":"T"}`
	for name, body := range map[string]string{
		"empty":                "",
		"cut short":            `{"offsetTable":{` + queue[:20],
		"reference as a value": `{"offsetTable":{` + queue + `:{"$ref":"$.x[0]"}}}`,
		"reference as a key":   `{"offsetTable":{{"$ref":"$.x[0]"}:{"maxOffset":5}}}`,
		"nested without end":   strings.Repeat(`{"a":[`, 100_000),
		"keys within keys":     strings.Repeat("{", 100_000),
	} {
		var got struct {
			OffsetTable wire.QueueMap[struct{ MaxOffset int64 }]
		}
		if err := wire.Unmarshal([]byte(body), &got); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestQueueMapRoundTrip(t *testing.T) {
	name := rapid.OneOf(rapid.StringMatching(`[{}\[\]",:\\a]*`), rapid.String())
	queue := rapid.Custom(func(t *rapid.T) wire.Queue {
		return wire.Queue{BrokerName: name.Draw(t, "broker"), QueueID: rapid.IntMin(0).Draw(t, "id"), Topic: "T" + name.Draw(t, "topic")}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := wire.QueueMap[int64](rapid.MapOf(queue, rapid.Int64()).Draw(t, "offsets"))
		var got offsetTable
		if err := wire.Unmarshal([]byte(`{"offsetTable":`+string(want.Dialect())+`}`), &got); err != nil || !maps.Equal(got.OffsetTable, want) {
			t.Fatalf("%s: got %v, %v", want.Dialect(), got, err)
		}
	})
}

// FuzzUnmarshal holds the dialect to being a superset of JSON.
func FuzzUnmarshal(f *testing.F) {
	f.Add(`{"a":[1,{"b":"\"}"},[]],"c":{},"":null}`)
	f.Add(`{"offsetTable":{{"brokerName":"a","queueId":0,"topic":"T"}:5,0:1}}`)
	f.Fuzz(func(t *testing.T, body string) {
		var got, want any
		err := wire.Unmarshal([]byte(body), &got)
		if json.Unmarshal([]byte(body), &want) == nil && !strings.Contains(body, "$ref") && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("got %v, %v, want %v", got, err, want)
		}
	})
}
