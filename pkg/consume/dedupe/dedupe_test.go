package dedupe_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/consume/dedupe"
	"github.com/mqdual/mqdual/pkg/consume/dedupe/redisstore"
	"github.com/mqdual/mqdual/pkg/message"
	"github.com/mqdual/mqdual/test/testbed"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keyed makes one message for each word, whose KEYS is the word's first letter. "-" has none.
func keyed(words string) (batch []*message.Message) {
	for word := range strings.FieldsSeq(words) {
		properties := message.Properties("").With(message.PropertyKeys, strings.Trim(word[:1], "-"))
		batch = append(batch, &message.Message{Body: []byte(word), Properties: properties})
	}
	return batch
}

// recorder is a sink that rejects bodies with a !, and is down for those with a ?.
type recorder struct {
	mu       sync.Mutex
	accepted []string
}

func (r *recorder) Deliver(ctx context.Context, batch []*message.Message) error {
	return consume.Handler(func(_ context.Context, m *message.Message) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		switch body := string(m.Body); {
		case strings.Contains(body, "!"):
			return errors.New("refused")
		case strings.Contains(body, "?"):
			return consume.Unavailable(errors.New("away"))
		}
		r.accepted = append(r.accepted, string(m.Body))
		return nil
	}).Deliver(ctx, batch)
}

func wrap(t *testing.T, next consume.Sink, store dedupe.Store, key string, settings config.Dedupe) *dedupe.Sink {
	t.Helper()
	settings.Key = new(message.Key)
	must(t, settings.Key.UnmarshalText([]byte(key)))
	s, err := dedupe.New(next, store, settings, nil)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// outcomes has one letter per message: accepted, duplicate, rejected, unavailable or not tried.
func outcomes(ctx context.Context, s *dedupe.Sink, batch []*message.Message) (letters string) {
	result := s.Deliver(ctx, batch)
	for i := range batch {
		err := consume.OutcomeOf(result, i, len(batch))
		_, down := errors.AsType[*consume.UnavailableError](err)
		letters += string("adunr"[slices.Index([]bool{err == nil, errors.Is(err, consume.ErrDuplicate), down, errors.Is(err, consume.ErrNotTried), true}, true)])
	}
	return letters
}

func want(t *testing.T, s *dedupe.Sink, words, letters string) {
	t.Helper()
	if got := outcomes(t.Context(), s, keyed(words)); got != letters {
		t.Fatalf("%q gave %s, want %s", words, got, letters)
	}
}

// A scope returns the store of each of its consumers.
type scope func() dedupe.Store

func embeddedScope(t *testing.T) scope {
	store := dedupe.NewEmbedded(filepath.Join(t.TempDir(), "new", "scope.keys"))
	return func() dedupe.Store { return store }
}

func redisScope(t *testing.T, server *testbed.Database, name string) scope {
	return func() dedupe.Store {
		store, err := redisstore.New(config.Secret(server.URL), name)
		must(t, err)
		return store
	}
}

var behaviours = map[string]func(*testing.T, scope){
	"only what was accepted is marked":      onlyAcceptedIsMarked,
	"a repeat waits for the first":          repeatWaitsForTheFirst,
	"a hung sink holds no one forever":      hungSinkHoldsNoOneForever,
	"keys expire and can be forgotten":      keysExpireAndCanBeForgotten,
	"racing consumers deliver once":         racingConsumersDeliverOnce,
	"messages without an id are told apart": messagesWithoutAnIDAreToldApart,
	"retries are told apart":                retriesAreToldApart,
}

// All messages of a step have one body, and show one id. A word is "-" for one as it was sent, or else
// a retry: its original's broker, and the digit that sets that original's own id apart. With ? for a
// digit the original was not found, and with = it has the id that the retry shows.
func retriesAreToldApart(t *testing.T, store scope) {
	s := wrap(t, &recorder{}, store(), "id", config.Dedupe{Wait: time.Hour})
	withID := func(id string) *message.Message {
		return &message.Message{Properties: message.Properties("").With(message.PropertyUniqueKey, id)}
	}
	batchOf := func(id, words string) (batch []*message.Message) {
		for word := range strings.FieldsSeq(words) {
			m := withID(id)
			if m.Requeued = word != "-"; m.Requeued {
				m.Broker, m.Properties = word[:1], m.Properties.With(message.PropertyOriginID, word)
			}
			if m.Requeued && word[1] != '?' {
				m.SetOriginal(withID(id + strings.Trim(word[1:], "=")))
			}
			batch = append(batch, m)
		}
		return batch
	}
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Timeout)
	defer cancel()
	for words, letters := range map[string]string{
		"A1 A2 A3 A2 A1": "aaadd", // One producer's batch, and redeliveries.
		"- A= A= -":      "addd",  // A resend got through before the retry.
		"A1 B1 B2":       "ada",   // A batch on two clusters, of which one died after its first retry.
		"A= - B= B=":     "addd",  // The retry got through before the copies of a dual write.
		"- A1 A2":        "aaa",   // Only the shared id is marked, as after a store lost its other keys.
		"- A? B? A?":     "aaad",  // Retries that nothing is known of.
	} {
		oneByOne := ""
		for _, m := range batchOf("single "+words, words) {
			oneByOne += outcomes(ctx, s, []*message.Message{m})
		}
		if together := outcomes(ctx, s, batchOf(words, words)); together != letters || oneByOne != letters {
			t.Errorf("%q gave %s together and %s one by one, want %s", words, together, oneByOne, letters)
		}
	}

	var racing sync.WaitGroup
	var accepted atomic.Int64
	for i := range 18 {
		racing.Go(func() {
			accepted.Add(int64(strings.Count(outcomes(ctx, s, batchOf("race", fmt.Sprint("A", i%9, " A", (i+1)%9))), "a")))
		})
	}
	if racing.Wait(); accepted.Load() != 9 {
		t.Errorf("of 9 racing retries, %d were accepted", accepted.Load())
	}
}

func TestEmbedded(t *testing.T) {
	t.Parallel()
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { test(t, embeddedScope(t)) })
	}
}

func TestRedis(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	for name, test := range behaviours {
		t.Run(name, func(t *testing.T) { test(t, redisScope(t, server, testbed.Unique("S"))) })
	}
	t.Run("keys of format 1 are read", func(t *testing.T) {
		options, err := redis.ParseURL(server.URL)
		must(t, err)
		client := redis.NewClient(options)
		defer client.Close()
		for line := range strings.Lines(string(testbed.Sample(t, "dedupe/v1.redis"))) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			must(t, client.Set(t.Context(), key, value, time.Hour).Err())
		}
		wantSample(t, redisScope(t, server, "sample"))
	})
	t.Run("an outage pauses, and forgets nothing", func(t *testing.T) {
		var sink recorder
		s := wrap(t, &sink, redisScope(t, server, "outage")(), "keys", config.Dedupe{})
		want(t, s, "a", "a")
		server.Kill()
		want(t, s, "b a", "un")
		if _, err := s.Forget(t.Context(), time.Time{}); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("Forget gave %v", err)
		}
		server.Restart(t)
		testbed.Eventually(t, "Redis to be used again", func() bool { return outcomes(t.Context(), s, keyed("a")) == "d" })
		want(t, s, "b", "a")
	})
}

func onlyAcceptedIsMarked(t *testing.T, store scope) {
	var sink recorder
	s := wrap(t, &sink, store(), "keys", config.Dedupe{Wait: time.Hour})
	want(t, s, "a1 - a2 - b1", "aadaa")
	want(t, s, "a3 c! c2 b2 d1", "drnnn")
	want(t, s, "e? e2", "un")
	want(t, s, "c2 d1 e2 b2", "aaad")
	if got := strings.Join(sink.accepted, " "); got != "a1 - - b1 c2 d1 e2" || s.Duplicates() != 3 {
		t.Errorf("the sink got %s, with %d duplicates", got, s.Duplicates())
	}

	// A rejection that names no message must stay one, so that the consumer tries each alone.
	vague := wrap(t, consume.BatchHandler(func(context.Context, []*message.Message) error { return errors.New("no") }), store(), "keys", config.Dedupe{Wait: time.Hour})
	if result := vague.Deliver(t.Context(), keyed("f a g")); fmt.Sprint(result) != "no" {
		t.Errorf("got %#v", result)
	}
	panicking := wrap(t, consume.BatchHandler(func(context.Context, []*message.Message) error { panic("no") }), store(), "keys", config.Dedupe{Wait: time.Hour})
	func() {
		defer func() { _ = recover() }()
		_ = panicking.Deliver(t.Context(), keyed("h"))
	}()
	want(t, s, "f g h", "aaa")
}

// stuck starts a delivery that lasts until it is given its result.
func stuck(t *testing.T, store scope, wait time.Duration, words string) (finish func(error)) {
	entered, results, done := make(chan struct{}), make(chan error), make(chan struct{})
	s := wrap(t, consume.BatchHandler(func(context.Context, []*message.Message) error {
		close(entered)
		return <-results
	}), store(), "keys", config.Dedupe{Wait: wait})
	go func() {
		defer close(done)
		_ = s.Deliver(t.Context(), keyed(words))
	}()
	<-entered
	return func(result error) {
		results <- result
		<-done
	}
}

func repeatWaitsForTheFirst(t *testing.T, store scope) {
	for _, c := range []struct {
		first, batch string
		result       error
		want         string
	}{{"b", "a b c", nil, "ada"}, {"y", "x y z", errors.New("refused"), "aaa"}} {
		finish, seen := stuck(t, store, time.Hour, c.first), make(chan int, 3)
		s := wrap(t, consume.BatchHandler(func(_ context.Context, batch []*message.Message) error {
			seen <- len(batch)
			return nil
		}), store(), "keys", config.Dedupe{})
		got := make(chan string)
		go func() { got <- outcomes(t.Context(), s, keyed(c.batch)) }()
		if size := <-seen; size != 1 {
			t.Errorf("%d messages went ahead, want only the one before the held key", size)
		}
		finish(c.result)
		if letters := <-got; letters != c.want {
			t.Errorf("%q gave %s, want %s", c.batch, letters, c.want)
		}
	}
}

func hungSinkHoldsNoOneForever(t *testing.T, store scope) {
	finish := stuck(t, store, 50*time.Millisecond, "a")
	s := wrap(t, &recorder{}, store(), "keys", config.Dedupe{})
	want(t, s, "a", "a")
	finish(errors.New("refused at last"))
	want(t, s, "a", "d")
}

func keysExpireAndCanBeForgotten(t *testing.T, store scope) {
	s := wrap(t, &recorder{}, store(), "keys", config.Dedupe{})
	want(t, s, "a", "a")
	time.Sleep(2 * time.Millisecond)
	since := time.Now()
	want(t, s, "b c", "aa")
	if count, err := s.Forget(t.Context(), since); count != 2 || err != nil {
		t.Errorf("forgot %d keys: %v", count, err)
	}
	want(t, s, "a b", "da")
	if count, err := s.Forget(t.Context(), time.Time{}); count != 2 || err != nil {
		t.Errorf("forgot %d keys: %v", count, err)
	}

	brief := wrap(t, &recorder{}, store(), "keys", config.Dedupe{TTL: 20 * time.Millisecond})
	want(t, brief, "a", "a")
	time.Sleep(25 * time.Millisecond)
	want(t, brief, "a", "a")
}

func racingConsumersDeliverOnce(t *testing.T, store scope) {
	var sink recorder
	var racers sync.WaitGroup
	letters := strings.Split("abcdefghijklmnopqrstuvwxyz", "")
	for i := range 8 {
		s, order := wrap(t, &sink, store(), "keys", config.Dedupe{Wait: time.Hour}), slices.Concat(letters[3*i:], letters[:3*i])
		if i%2 == 1 {
			slices.Reverse(order)
		}
		racers.Go(func() {
			for part := range slices.Chunk(order, 5) {
				if got := outcomes(t.Context(), s, keyed(strings.Join(part, " "))); strings.Trim(got, "ad") != "" {
					t.Errorf("outcomes %s", got)
				}
			}
		})
	}
	racers.Wait()
	if slices.Sort(sink.accepted); !slices.Equal(sink.accepted, letters) {
		t.Errorf("the sink got %v", sink.accepted)
	}
}

func TestWhatCountsAsARepeat(t *testing.T) {
	t.Parallel()
	m := func(topic, body string, properties ...string) *message.Message {
		made := &message.Message{Topic: topic, Body: []byte(body)}
		for pair := range slices.Chunk(properties, 2) {
			made.Properties = made.Properties.With(pair[0], pair[1])
		}
		return made
	}
	const id, keys = message.PropertyUniqueKey, message.PropertyKeys
	for _, c := range []struct {
		name, key, scope string
		first, second    *message.Message
		repeat           bool
	}{
		{"a resend", "id", "", m("T", "x", id, "1"), m("T", "x", id, "1", "RETRY_TOPIC", "T"), true},
		{"a shared id", "id", "", m("T", "x", id, "1"), m("T", "y", id, "1"), false},
		{"a shared id and body", "id", "", m("T", "x", id, "1", keys, "a"), m("T", "x", id, "1", keys, "b"), false},
		{"an equal body", "id", "", m("T", "x", id, "1"), m("T", "x", id, "2"), false},
		{"a second topic", "id", "", m("T", "x", id, "1"), m("U", "x", id, "1"), false},
		{"a dual read", "id", "both", m("T", "x", id, "1"), m("U", "x", id, "1"), true},
		{"keys in another order", "keys", "", m("T", "x", keys, "a b"), m("T", "y", keys, "b a "), true},
		{"one key in common", "keys", "", m("T", "x", keys, "a b"), m("T", "x", keys, "a c"), false},
		{"a property", "property:p", "", m("T", "x", "p", "1"), m("T", "y", "p", "1"), true},
		{"no property", "property:p", "", m("T", "x"), m("T", "x"), false},
		{"a field", "json:o.id", "", m("T", `{"o":{"id":"订单"}}`), m("T", `{"n":1,"o":{"id":"\u8ba2\u5355"}}`), true},
		{"long numbers", "json:id", "", m("T", `{"id":9007199254740992}`), m("T", `{"id":9007199254740993}`), false},
		{"a null field", "json:id", "", m("T", `{"id":null}`), m("T", `{"id":null}`), false},
		{"no JSON", "json:id", "", m("T", "x"), m("T", "x"), false},
	} {
		s := wrap(t, &recorder{}, embeddedScope(t)(), c.key, config.Dedupe{Scope: c.scope})
		must(t, s.Deliver(t.Context(), []*message.Message{c.first}))
		if got := outcomes(t.Context(), s, []*message.Message{c.second}); (got == "d") != c.repeat {
			t.Errorf("%s: outcome %s", c.name, got)
		}
	}
}

func TestPrivateScopeFollowsTheServersAndTheGroup(t *testing.T) {
	t.Parallel()
	of := func(name, namespace, group string, servers ...string) string {
		return dedupe.PrivateScope(config.Cluster{Name: name, Namespace: namespace, NameServers: servers}, group)
	}
	scope := of("orders", "", "G", "a.example:1", "b.example:1")
	if scope != "G+eed853116bd2228f" || of("renamed", "", "G", "b.example:1", "a.example:1") != scope {
		t.Errorf("the scope is %s, so stored keys would be lost", scope)
	}
	if slices.Contains([]string{of("orders", "", "G", "c.example:1"), of("orders", "dev", "G", "a.example:1", "b.example:1")}, scope) {
		t.Error("two environments share a scope")
	}
}

// wantSample checks a store that holds the key "a", and the id "1" with the body "x".
func wantSample(t *testing.T, store scope) {
	t.Helper()
	settings := config.Dedupe{TTL: 10 * 365 * 24 * time.Hour}
	want(t, wrap(t, &recorder{}, store(), "keys", settings), "a b", "da")
	byID := &message.Message{Topic: "T", Body: []byte("x"), Properties: message.Properties("").With(message.PropertyUniqueKey, "1")}
	if got := outcomes(t.Context(), wrap(t, &recorder{}, store(), "id", settings), []*message.Message{byID}); got != "d" {
		t.Errorf("the message's outcome is %s", got)
	}
}
