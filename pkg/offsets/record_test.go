package offsets

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/mqdual/mqdual/pkg/change"
)

// The sample is never regenerated: it stands for the files that users have kept.
const samplePath = "../../testdata/formats/journal/reset-v1.json"

func parseRecord(data []byte) (*change.Entry, error) {
	return change.ParseEntry(data, NewKind(Options{}))
}

func sample(t testing.TB) string {
	data, err := os.ReadFile(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAStoredRecordOpensHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample(t))
	for name, text := range map[string]string{
		"plain": sample(t), "notepad": "\ufeff" + strings.ReplaceAll(sample(t), "\n", "\r\n"), "powershell": utf16,
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		entry, err := change.ReadEntry(path, NewKind(Options{}))
		if err != nil {
			t.Fatal(err)
		}
		r := entry.Steps[0].(*Record)
		first, second := r.Queues[0], r.Queues[1]
		if r.Group != "billing" || !r.Has("mq1.example:10911") || r.Target.Time.Unix() != 1798855200 || r.Status != change.Unverified ||
			*first.From != 12 || first.To != 2 || first.Status != change.Verified || second.From != nil || second.Name() != "PAYMENTS broker-a:1" {
			t.Errorf("%s reads as %+v", name, r)
		}
	}
}

func TestADamagedRecordIsNotGuessedAt(t *testing.T) {
	for _, edit := range [][3]string{
		{`"schema": 1`, `"schema": 3`, "newer mqdual"},
		{`"schema": 1,`, ``, "schema"},
		{`"to": 2,`, ``, `"to"`},
		{`"to": 2,`, `"to": null,`, `"to"`},
		{`"to": 2,`, `"to": 2.5,`, "2.5"},
		{`"queue": 1,`, `"queue": 0,`, "twice"},
		{`"id": "`, `"id": "../`, "not an id"},
		{`"queues"`, `"other"`, "queues"},
	} {
		if _, err := parseRecord([]byte(strings.Replace(sample(t), edit[0], edit[1], 1))); err == nil || !strings.Contains(err.Error(), edit[2]) {
			t.Errorf("%s in place of %s gives %v", edit[1], edit[0], err)
		}
	}
}

func listOf(steps ...string) string {
	return `{"schema": 2, "kind": "reset", "id": "20270102-023000-3f9a1c", "status": "started", "steps": [` + strings.Join(steps, ",") + `]}`
}

func TestADamagedListIsNotGuessedAt(t *testing.T) {
	for text, want := range map[string]string{
		listOf():                     `0 "steps"`,
		listOf(sample(t), sample(t)): "lists group billing on orders twice",
		listOf(sample(t), "null"):    "step 2",
		listOf(strings.Replace(sample(t), `"to": 2,`, "", 1)):       `"to"`,
		strings.Replace(listOf(sample(t)), `"reset"`, `"other"`, 1): `"kind" is "other"`,
	} {
		if _, err := parseRecord([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(sample(f)))
	f.Add([]byte(listOf(sample(f))))
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := parseRecord(data)
		if err != nil {
			return
		}
		if written, err := json.Marshal(record); err == nil {
			if _, err := parseRecord(written); err != nil {
				t.Fatalf("it does not read back: %v", err)
			}
		}
	})
}

func TestTargetsAreReadOrExplained(t *testing.T) {
	now := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		" NOW ": "latest", "Offset: 12": "offset:12", "shift:0": "shift:0", "group:Old@eu": "group:Old@eu", `file:C:\a.json`: `file:C:\a.json`,
		"-2h": "2027-01-02 10:00:00.000 +00:00 UTC", "1798884000": "2027-01-02 10:00:00.000 +00:00 UTC",
		"": "not a target", "beginning": "not a target", "latest:5": "not a target", "1200": "offset:N", "offset:": "whole number",
		"shift:3": "signed", "group:": "lacks a name", "group:G@": "lacks a name", "file:": "lacks a path",
	} {
		target, err := ParseTarget(text, now, time.UTC)
		if err == nil && target.Text != want || err != nil && !strings.Contains(strings.Replace(err.Error(), text, "", 1), want) {
			t.Errorf("%q gives %q and %v, want %q", text, target.Text, err, want)
		}
	}
}

func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"latest", "shift:-9223372036854775808", "offset:1", "group:a@b", "file:x", "2027-01-02 10:00", "-3d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text, time.Now(), time.UTC)
		if err != nil || target.Kind == ToTime {
			return
		}
		if again, err := ParseTarget(target.Text, time.Now(), time.UTC); err != nil || again != target {
			t.Fatalf("%q is echoed as %q, which gives %+v and %v", text, target.Text, again, err)
		}
	})
}

func TestTwoUndosOfTheSameQueuesDoNotMakeAWholeOne(t *testing.T) {
	t.Parallel()
	entry := func(id, undoes string, brokers ...string) *change.Entry {
		record := &Record{Header: change.Header{ID: id, Status: change.Verified}, Group: "G", Undoes: undoes}
		for _, broker := range brokers {
			record.Queues = append(record.Queues, Move{Topic: "T", Broker: broker, From: new(int64(5)), Status: change.Verified})
		}
		return &change.Entry{ID: id, Status: change.Verified, Steps: []change.Record{record}}
	}
	for second, want := range map[string]bool{"a": false, "b": true} {
		history := change.History{entry("3", "1", second), entry("2", "1", "a"), entry("1", "", "a", "b")}
		if line := history.Lines(history.Undos())[2]; line.Undone != want {
			t.Errorf("after undos on the brokers a and %s, the history has %+v", second, line)
		}
	}
}
