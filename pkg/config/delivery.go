package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// DefaultSinkTimeout is how long a sink may take for one call, unless it is told otherwise.
const DefaultSinkTimeout = 30 * time.Second

// Delivery says where a consumer's messages go.
type Delivery struct {
	// Sink is nil where the key is left out, which means standard output.
	Sink *Sink `yaml:"sink"`
	// Dedupe may be set and yet turned off: see Deduplicates.
	Dedupe *Dedupe `yaml:"dedupe"`
}

// Deduplicates reports whether repeated messages are kept from the sink.
func (d Delivery) Deduplicates() bool { return d.Dedupe != nil && !d.Dedupe.off }

func (d Delivery) validate() error {
	err := under("sink", d.Sink.validate())
	if err == nil && d.Deduplicates() {
		err = under("dedupe", d.Dedupe.Validate())
	}
	return err
}

// Sink holds exactly one kind of sink.
type Sink struct {
	Stdout *struct{} `yaml:"stdout"`
	File   *FileSink `yaml:"file"`
	HTTP   *HTTPSink `yaml:"http"`
	Exec   *ExecSink `yaml:"exec"`
	SQL    *SQLSink  `yaml:"sql"`

	RocketMQ *RocketMQSink `yaml:"rocketmq"`
}

// sinkSettings is what every kind but stdout has.
type sinkSettings interface {
	Validate() error
	resource() Resource
}

// kinds holds the kinds that are set, by their keys.
func (s *Sink) kinds() map[string]sinkSettings {
	kinds := map[string]sinkSettings{}
	if s == nil || s.Stdout != nil {
		kinds["stdout"] = nil
	}
	if s == nil {
		return kinds
	}
	if s.File != nil {
		kinds["file"] = s.File
	}
	if s.HTTP != nil {
		kinds["http"] = s.HTTP
	}
	if s.Exec != nil {
		kinds["exec"] = s.Exec
	}
	if s.SQL != nil {
		kinds["sql"] = s.SQL
	}
	if s.RocketMQ != nil {
		kinds["rocketmq"] = s.RocketMQ
	}
	return kinds
}

var errNoSink = errors.New("write stdout, or one of file, http, exec, sql or rocketmq with its settings, " +
	"as in {file: {path: orders.jsonl}}")

// UnmarshalText reads "stdout", the one sink without settings.
func (s *Sink) UnmarshalText(text []byte) error {
	if !strings.EqualFold(strings.TrimSpace(string(text)), "stdout") {
		return errNoSink
	}
	s.Stdout = &struct{}{}
	return nil
}

// Kind is the key of the sink that is set, such as "http". A nil Sink is "stdout".
func (s *Sink) Kind() string { return strings.Join(slices.Sorted(maps.Keys(s.kinds())), " and ") }

func (s *Sink) validate() error {
	switch kinds := s.kinds(); {
	case len(kinds) == 0:
		return errNoSink
	case len(kinds) > 1:
		return fmt.Errorf("%s are given, but a consumer has one sink; add a consumer with a group of its own for each", s.Kind())
	case kinds[s.Kind()] != nil:
		return under(s.Kind(), kinds[s.Kind()].Validate())
	}
	return nil
}

// Resource is a file, database or endpoint that a sink waits on. Sinks that wait on the same one
// have equal Resources. It holds no secret that can be printed.
type Resource struct {
	// Kind is "file", "database" or "endpoint".
	Kind string
	// Name is a path, or a URL without credentials and options.
	Name string
	// path tells the endpoints of one server apart. A webhook's path is its password.
	path Secret
}

func (r Resource) String() string { return r.Kind + " " + r.Name }

// Resource is false for stdout and exec, and where an unset variable or a mistake hides it.
func (s *Sink) Resource() (Resource, bool) {
	settings := s.kinds()[s.Kind()]
	if settings == nil {
		return Resource{}, false
	}
	resource := settings.resource()
	return resource, resource.Name != ""
}
