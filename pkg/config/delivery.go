package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mqdual/mqdual/pkg/message"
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

var errNoSink = errors.New("write stdout, or one of file, http, exec, sql or rocketmq with its settings, as in {file: {path: orders.jsonl}}")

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

// FileSink appends JSON lines to a file.
type FileSink struct {
	Path string `yaml:"path"`
}

// Validate checks the settings, and touches no file.
func (f FileSink) Validate() error {
	if strings.TrimSpace(f.Path) == "" {
		return under("path", errors.New("missing; name the file to append to"))
	}
	return nil
}

func (f FileSink) resource() Resource { return localResource("file", f.Path) }

func localResource(kind, path string) Resource {
	absolute, err := filepath.Abs(path)
	if err != nil || path == "" {
		return Resource{}
	}
	return Resource{Kind: kind, Name: absolute}
}

// HTTPSink posts JSON lines.
type HTTPSink struct {
	URL     Secret            `yaml:"url"`
	Headers map[string]Secret `yaml:"headers"`
	Timeout time.Duration     `yaml:"timeout"`
	TLS     *TLS              `yaml:"tls"`
}

var headerNamePattern = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// Validate checks the settings, and contacts nothing.
func (h HTTPSink) Validate() error {
	if _, err := h.Endpoint(); err != nil {
		return under("url", err)
	}
	for _, name := range slices.Sorted(maps.Keys(h.Headers)) {
		switch {
		case !headerNamePattern.MatchString(name):
			// It is not quoted: without a space after the colon, the value is part of the name.
			return under("headers", errors.New("a name may hold no space, colon or other punctuation; write Name: value"))
		case slices.Contains([]string{"Content-Length", "Transfer-Encoding", "Idempotency-Key"}, http.CanonicalHeaderKey(name)):
			return under("headers", under(name, errors.New("is set for each request; remove it")))
		case strings.ContainsFunc(strings.TrimSpace(string(h.Headers[name])), unicode.IsControl):
			return under("headers", under(name, errors.New("holds a line break or another control character; remove it")))
		}
	}
	return nil
}

// Endpoint is the parsed URL, with its secrets.
func (h HTTPSink) Endpoint() (*url.URL, error) {
	return parseURL(h.URL, "https://billing.example/events", "http", "https")
}

func (h HTTPSink) resource() Resource {
	endpoint, err := h.Endpoint()
	if err != nil {
		return Resource{}
	}
	return Resource{Kind: "endpoint", Name: endpoint.Scheme + "://" + HostPort(endpoint), path: Secret(strings.TrimSuffix(endpoint.Path, "/"))}
}

// ExecSink feeds long-lived worker processes.
type ExecSink struct {
	// Command is the program and its arguments. No shell reads it.
	Command []string `yaml:"command"`
	// Env is added to the environment that the workers inherit.
	Env map[string]Secret `yaml:"env"`
	// Timeout is how long a worker may take to answer one message.
	Timeout time.Duration `yaml:"timeout"`
}

// Validate checks the settings, but not that the program exists.
func (e ExecSink) Validate() error {
	if len(e.Command) == 0 || e.Command[0] == "" {
		return under("command", errors.New("missing; give the program and its arguments, as in [python3, worker.py]"))
	}
	for name := range e.Env {
		if name == "" || strings.ContainsAny(name, "=: \x00") {
			return under("env", errors.New("a name may hold no =, colon or space; write NAME: value"))
		}
	}
	return nil
}

// Each consumer has its own workers, and what they wait on is not known.
func (ExecSink) resource() Resource { return Resource{} }

// SQLSink inserts one row per message.
type SQLSink struct {
	URL   Secret `yaml:"url"`
	Table string `yaml:"table"`
	// Key is the business key that is unique in the table. Without it each message has its own row.
	Key        *message.Key  `yaml:"key"`
	OnConflict OnConflict    `yaml:"on-conflict"`
	Timeout    time.Duration `yaml:"timeout"`
}

// OnConflict says what becomes of a row when its key comes again.
type OnConflict string

// The choices. The zero value ignores.
const (
	ConflictIgnore OnConflict = "ignore"
	ConflictUpdate OnConflict = "update"
)

// UnmarshalText reads a choice.
func (c *OnConflict) UnmarshalText(text []byte) error {
	return choose(c, text, ConflictIgnore, ConflictUpdate)
}

// The URL schemes that Database returns.
const (
	SQLite   = "sqlite"
	MySQL    = "mysql"
	Postgres = "postgres"
)

// isName reports whether text is letters and digits of any script, and the given marks.
func isName(text, marks string, maxBytes int) bool {
	return text != "" && len(text) <= maxBytes && !strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(marks, r)
	})
}

// Validate checks the settings, and contacts nothing.
func (s SQLSink) Validate() error {
	if _, err := s.Database(); err != nil {
		return under("url", err)
	}
	// PostgreSQL would cut a longer name short, without an error.
	if slices.ContainsFunc(strings.SplitN(s.Table, ".", 2), func(part string) bool { return !isName(part, "_$-", 63) }) {
		return under("table", fmt.Errorf("%q is not a table's name; write NAME or SCHEMA.NAME, in up to 63 letters, digits and underscores", s.Table))
	}
	return under("on-conflict", spelledExactly(cmp.Or(s.OnConflict, ConflictIgnore)))
}

// Database is the parsed URL, with its secrets. For SQLite, its Path is the file's.
func (s SQLSink) Database() (*url.URL, error) {
	if scheme, path, _ := strings.Cut(strings.TrimSpace(string(s.URL)), ":"); strings.EqualFold(scheme, SQLite) {
		if path = strings.TrimPrefix(path, "//"); path == "" || strings.Contains(path, ":memory:") || strings.Contains(path, "?") {
			return nil, errors.New("name a file and no options, as in sqlite:orders.db or sqlite:///var/lib/orders.db")
		}
		return &url.URL{Scheme: SQLite, Path: path}, nil
	}
	const example = "postgres://user:password@db.example/shop, mysql://user:password@db.example/shop or sqlite:orders.db"
	database, err := parseURL(s.URL, example, MySQL, "mariadb", Postgres, "postgresql")
	if err != nil {
		return nil, err
	}
	if strings.Trim(database.Path, "/") == "" {
		return nil, errors.New("names no database; add it after the host, as in db.example/shop")
	}
	database.Scheme = strings.NewReplacer("mariadb", MySQL, "postgresql", Postgres).Replace(database.Scheme)
	return database, nil
}

func (s SQLSink) resource() Resource {
	database, err := s.Database()
	switch {
	case err != nil:
		return Resource{}
	case database.Scheme == SQLite:
		return localResource("database", database.Path)
	}
	return Resource{Kind: "database", Name: database.Scheme + "://" + HostPort(database) + database.Path}
}

// parseURL never quotes the text, as any part of a URL that is wrong may be its password.
func parseURL(text Secret, example string, schemes ...string) (*url.URL, error) {
	// An unset variable in the credentials must not hide the server from lint.
	parsed, err := url.Parse(unsetCredentials.ReplaceAllString(strings.TrimSpace(string(text)), "://"))
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Hostname() == "" || cutInPassword(parsed) {
		const encoded = "with any of / ? # @ & % and space in a password percent-encoded, and an @ in the path as %40"
		return nil, fmt.Errorf("expected a URL such as %s, %s", example, encoded)
	}
	return parsed, nil
}

var unsetCredentials = regexp.MustCompile(`://[^/@]*\$\{[^/@]*@`)

// HostPort is the server of a sink's URL, with its scheme's port where it names none.
func HostPort(u *url.URL) string {
	ports := map[string]string{"http": "80", "https": "443", MySQL: "3306", Postgres: "5432"}
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), ports[u.Scheme]))
}
