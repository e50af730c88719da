// Package offsets resets a consumer group: it plans where each queue goes, refuses what is unsafe,
// records the old offsets, writes the new ones and verifies them.
package offsets

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mqdual/mqdual/pkg/change"
	"github.com/mqdual/mqdual/pkg/cluster"
	"github.com/mqdual/mqdual/pkg/config"
)

const (
	// Schema is the version of the Record format.
	Schema = 1
	// MaxFileSize is the largest plan, result or consumerOffset.json that is read.
	MaxFileSize = 128 << 20
)

// Status is how far a queue, or a whole reset, has come.
type Status string

// The statuses. A whole reset is never Failed, and a queue never Started.
const (
	Planned Status = "planned"
	// Started is a reset that is running, or was killed.
	Started  Status = "started"
	Verified Status = "verified"
	// Unverified may or may not have taken effect, and Failed is known not to have.
	Unverified Status = "unverified"
	Failed     Status = "failed"
)

// Record is a reset. The preview, the saved plan, the journal entry and the result are all Records.
type Record struct {
	Schema int    `json:"schema"`
	ID     string `json:"id"`
	Status Status `json:"status"`
	// Time is when it was planned, or last begun.
	Time time.Time `json:"time"`
	change.Identity
	Group  string `json:"group"`
	Target Target `json:"target"`
	// Undoes is the id of the reset that this one reverts.
	Undoes string `json:"undoes"`
	// Create is the group's settings on each broker that it is to be created on.
	Create  map[string]cluster.GroupConfig `json:"create"`
	Members []Member                       `json:"members"`
	Replay  int64                          `json:"replay"`
	Skip    int64                          `json:"skip"`
	// ReplayAtMost is set where Replay is an upper bound.
	ReplayAtMost bool `json:"replay_at_most,omitempty"`
	// ReplaySpan and SkipSpan are nil where there are no such messages, with NoSpans, or where Notes says why.
	ReplaySpan *Span `json:"replay_span"`
	SkipSpan   *Span `json:"skip_span"`
	// Retries, due or waiting out their delay, and DeadLetters are not reset. They are nil where Notes says why.
	Retries     *int64   `json:"retries"`
	DeadLetters *int64   `json:"dead_letters"`
	Notes       []string `json:"notes"`
	Queues      []Move   `json:"queues"`
}

// Member is a client that is online in the group.
type Member struct {
	ClientID string `json:"client_id"`
	Address  string `json:"address"`
	Language string `json:"language"`
	Version  string `json:"version"`
}

func (m Member) String() string {
	return fmt.Sprintf("%s (%s %s, from %s)", m.ClientID, m.Language, m.Version, m.Address)
}

// Span is the store times of the first and the last of some messages.
type Span struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// Move is what a reset does to one queue.
type Move struct {
	Topic  string `json:"topic"`
	Broker string `json:"broker"`
	Queue  int    `json:"queue"`
	// From is what undo restores. It is nil where the group had no offset.
	From   *int64 `json:"from"`
	To     int64  `json:"to"`
	Status Status `json:"status"`
	// Reason says why the queue is not verified.
	Reason string `json:"reason"`
	// Min and Max are the queue's range when Replay and Skip were counted.
	Min    int64 `json:"min"`
	Max    int64 `json:"max"`
	Replay int64 `json:"replay"`
	Skip   int64 `json:"skip"`
	// Newest tells later whether the queue was made anew. It is nil for an empty queue, and in older records.
	Newest *Newest `json:"newest"`
	// ReplayAtMost is set where Replay is an upper bound.
	ReplayAtMost bool `json:"replay_at_most,omitempty"`
	// Overlap is nil unless a followed group has handled messages from To on.
	Overlap *Overlap `json:"overlap,omitempty"`
	// Landing is nil unless the broker's own search by time picks To.
	Landing *Landing `json:"landing,omitempty"`
}

// Newest is the offset and the store time of a queue's newest message.
type Newest struct {
	Offset int64     `json:"offset"`
	Time   time.Time `json:"time"`
}

// UnmarshalJSON keeps a missing queue number or target from passing as 0.
func (m *Move) UnmarshalJSON(data []byte) error {
	type plain Move
	*m = Move{Queue: -1, To: -1}
	return json.Unmarshal(data, (*plain)(m))
}

func (m Move) queue() cluster.Queue {
	return cluster.Queue{Topic: m.Topic, BrokerName: m.Broker, QueueId: m.Queue}
}

// Name is the queue as messages show it.
func (m Move) Name() string { return cluster.QueueName(m.queue()) }

// Topics are the record's topics, sorted.
func (r *Record) Topics() []string {
	topics := make([]string, len(r.Queues))
	for i, move := range r.Queues {
		topics[i] = move.Topic
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Backlog is what the group has left to consume once it is at the targets.
func (r *Record) Backlog() (messages int64) {
	for _, move := range r.Queues {
		messages += max(move.Max-move.To, 0)
	}
	return messages
}

// Unconfirmed are the queues that are not verified.
func (r *Record) Unconfirmed() []Move {
	return slices.DeleteFunc(slices.Clone(r.Queues), func(move Move) bool { return move.Status == Verified })
}

// ReadRecord reads a plan, a journal entry or a result.
func ReadRecord(path string) (*Record, error) {
	data, err := readText(path)
	if err != nil {
		return nil, err
	}
	record, err := parseRecord(data)
	if err != nil {
		return nil, config.Errorf("%s: %v", path, err)
	}
	return record, nil
}

func parseRecord(data []byte) (*Record, error) {
	var record Record
	err := json.Unmarshal(data, &record)
	if record.Schema > Schema {
		return nil, fmt.Errorf("a newer mqdual wrote this (schema %d); use that release", record.Schema)
	}
	if err == nil {
		err = record.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("not a reset's plan or result (%w); give a file from --save, from -o json or from the journal", err)
	}
	return &record, nil
}

func (r *Record) validate() error {
	switch {
	case r.Schema != Schema:
		return errors.New(`"schema" is missing`)
	case !change.IsID(r.ID):
		return fmt.Errorf("%q is not an id", r.ID)
	case !slices.Contains([]Status{Planned, Started, Verified, Unverified}, r.Status):
		return fmt.Errorf("%q is not a status", r.Status)
	case r.Group == "" || len(r.Brokers) == 0 || len(r.Queues) == 0:
		return errors.New(`it lacks "group", "brokers" or "queues"`)
	}
	seen := map[cluster.Queue]bool{}
	for i, move := range r.Queues {
		if move.Topic == "" || move.Broker == "" || move.Queue < 0 || move.To < 0 {
			return fmt.Errorf(`entry %d of "queues" needs "topic", "broker", and "queue" and "to" of 0 or more`, i+1)
		}
		if seen[move.queue()] {
			return fmt.Errorf("it lists %s twice", move.Name())
		}
		seen[move.queue()] = true
	}
	return nil
}

// readText also reads what a byte order mark announces, as after a redirection in PowerShell.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, config.Errorf("%v", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	if err != nil {
		return nil, config.Errorf("%v", err)
	}
	if len(data) > MaxFileSize {
		return nil, config.Errorf("%s is larger than %d MiB; is it the right file?", path, MaxFileSize>>20)
	}
	return data, nil
}
