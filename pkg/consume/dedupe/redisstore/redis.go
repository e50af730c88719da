// Package redisstore keeps a scope's deduplication keys in Redis, where all copies share them.
//
// A key is mqdual:dedupe:1:{SCOPE}:DIGEST, where 1 is the format's version. Its value is the time
// at which it was marked, in epoch milliseconds, or "held:" and the holder of a claim.
package redisstore

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume/dedupe"
)

// claimScript answers with one character for each key before the first that another holds: 1 if
// it is marked, and 0 if it is now held.
const claimScript = `
local answer = {}
for i, key in ipairs(KEYS) do
  local value = redis.call('GET', key)
  if not value or value == ARGV[1] then
    redis.call('SET', key, ARGV[1], 'PX', ARGV[2])
    answer[i] = '0'
  elseif tonumber(value) then
    answer[i] = '1'
  else
    break
  end
end
return table.concat(answer)`

// settleScript marks the first ARGV[4] keys, and deletes those of the rest that are still ours.
const settleScript = `
local accepted = tonumber(ARGV[4])
for i, key in ipairs(KEYS) do
  if i <= accepted then
    redis.call('SET', key, ARGV[2], 'PX', ARGV[3])
  elseif redis.call('GET', key) == ARGV[1] then
    redis.call('DEL', key)
  end
end
return 0`

const forgetScript = `
local count = 0
for _, key in ipairs(KEYS) do
  local marked = tonumber(redis.call('GET', key))
  if marked and marked >= tonumber(ARGV[1]) then
    count = count + redis.call('DEL', key)
  end
end
return count`

// Store is a dedupe.Store with connections of its own.
type Store struct {
	client                *redis.Client
	prefix                string
	claim, settle, forget *redis.Script
}

// New contacts nothing yet. The URL is redis://[USER]:PASSWORD@HOST:PORT/DB, or rediss:// for TLS.
func New(url config.Secret, scope string) (*Store, error) {
	options, err := redis.ParseURL(strings.TrimSpace(string(url)))
	if err != nil {
		// The library's text may quote any part of the URL.
		return nil, errors.New("expected redis://:password@host:port/NUMBER; check the database's number and any options after the ?")
	}
	// The consumer backs off by itself. One retry is for a connection that has gone stale.
	options.MaxRetries = 1
	options.DialerRetries = 1
	options.DialerRetryTimeout = time.Millisecond
	options.ContextTimeoutEnabled = true
	options.DisableIdentity = true
	options.Protocol = 2
	return &Store{
		client: redis.NewClient(options), prefix: "mqdual:dedupe:1:{" + scope + "}:",
		claim: redis.NewScript(claimScript), settle: redis.NewScript(settleScript), forget: redis.NewScript(forgetScript),
	}, nil
}

func (s *Store) names(lists ...[]dedupe.Digest) (names []string) {
	for _, keys := range lists {
		for _, key := range keys {
			names = append(names, s.prefix+hex.EncodeToString(key[:]))
		}
	}
	return names
}

func held(claim dedupe.Claim) string { return "held:" + strconv.FormatUint(claim.Holder, 16) }

func (s *Store) explain(err error) error {
	if err != nil {
		return fmt.Errorf("redis at %s: %w", s.client.Options().Addr, err)
	}
	return nil
}

// Claim is that of dedupe.Store.
func (s *Store) Claim(ctx context.Context, claim dedupe.Claim, keys []dedupe.Digest) ([]bool, error) {
	answer, err := s.claim.Run(ctx, s.client, s.names(keys), held(claim), claim.Lease.Milliseconds()).Text()
	marked := make([]bool, len(answer))
	for i := range marked {
		marked[i] = answer[i] == '1'
	}
	return marked, s.explain(err)
}

// MarkedAt is that of dedupe.Store.
func (s *Store) MarkedAt(ctx context.Context, _ dedupe.Terms, keys []dedupe.Digest) ([]int64, error) {
	values, err := s.client.MGet(ctx, s.names(keys)...).Result()
	times := make([]int64, len(values))
	for i, value := range values {
		text, _ := value.(string)
		times[i], _ = strconv.ParseInt(text, 10, 64) // A key that is missing or held gives 0.
	}
	return times, s.explain(err)
}

// Settle is that of dedupe.Store.
func (s *Store) Settle(ctx context.Context, claim dedupe.Claim, accepted, released []dedupe.Digest) error {
	names := s.names(accepted, released)
	return s.explain(s.settle.Run(ctx, s.client, names, held(claim), time.Now().UnixMilli(), claim.TTL.Milliseconds(), len(accepted)).Err())
}

// Forget is that of dedupe.Store. It scans the database a page at a time, which blocks no one.
func (s *Store) Forget(ctx context.Context, _ dedupe.Terms, since time.Time) (int, error) {
	for total, cursor := 0, uint64(0); ; {
		names, next, err := s.client.Scan(ctx, cursor, s.prefix+"*", 1000).Result()
		if err == nil && len(names) > 0 {
			var count int
			count, err = s.forget.Run(ctx, s.client, names, since.UnixMilli()).Int()
			total += count
		}
		cursor = next
		if err != nil || cursor == 0 {
			return total, s.explain(err)
		}
	}
}

// Close closes the connections.
func (s *Store) Close() error { return s.client.Close() }
