package sink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// HTTP posts each batch as JSON lines, over connections of its own. A 2xx accepts all of it.
type HTTP struct {
	// request is the pattern of every request.
	request *http.Request
	// server is all of the URL that errors may show.
	server    string
	timeout   time.Duration
	transport *http.Transport
}

// NewHTTP contacts nothing yet.
func NewHTTP(settings config.HTTPSink) (*HTTP, error) {
	endpoint, err := settings.Endpoint()
	if err = cmp.Or(settings.Validate(), err); err != nil {
		return nil, err
	}
	tlsConfig, err := settings.TLS.Load()
	if err != nil {
		return nil, fmt.Errorf("tls.%w", err)
	}
	if tlsConfig != nil && endpoint.Scheme != "https" {
		return nil, errors.New("tls is set, but the url starts with http://; write https://")
	}
	request := &http.Request{Method: http.MethodPost, URL: endpoint, Header: http.Header{
		"Content-Type": {"application/x-ndjson"}, "User-Agent": {"mqdual"},
	}}
	if password, _ := endpoint.User.Password(); endpoint.User != nil {
		request.SetBasicAuth(endpoint.User.Username(), password)
	}
	for name, value := range settings.Headers {
		request.Header.Set(name, strings.TrimSpace(string(value))) // A secret from a file often ends in a newline.
	}
	request.Host = request.Header.Get("Host")
	timeout := cmp.Or(settings.Timeout, config.DefaultSinkTimeout)
	return &HTTP{
		request: request, server: endpoint.Scheme + "://" + endpoint.Host, timeout: timeout,
		transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: timeout}).DialContext,
			TLSClientConfig: tlsConfig, TLSHandshakeTimeout: timeout, DisableCompression: true,
			ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: timeout},
			MaxIdleConnsPerHost: math.MaxInt32, IdleConnTimeout: 90 * time.Second,
		},
	}, nil
}

// Deliver follows no redirect, since that would turn the POST into a GET without the messages.
func (h *HTTP) Deliver(ctx context.Context, batch []*message.Message) error {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	// Until there is a connection, the server has seen no message. A second try needs a new one.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	response, err := h.transport.RoundTrip(h.newRequest(ctx, batch))
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", h.timeout)
	}
	if err != nil {
		return &consume.UnavailableError{Err: fmt.Errorf("POST to %s: %w", h.server, err), Blameless: !connected.Load()}
	}
	defer response.Body.Close()
	// The body is read only to keep the connection. It is never shown, as it may echo a secret.
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	return h.judge(response)
}

func (h *HTTP) newRequest(ctx context.Context, batch []*message.Message) *http.Request {
	// The buffer is not lent from the pool: the transport may read on after an early answer.
	size := 0
	for _, m := range batch {
		size += len(m.Body) + len(m.Body)/8 + 2*len(m.Properties) + 320
	}
	lines := make([]byte, 0, size)
	for _, m := range batch {
		lines = append(m.AppendJSON(lines), '\n')
	}

	request := h.request.WithContext(ctx)
	request.Header = request.Header.Clone()
	request.Header["Idempotency-Key"] = []string{idempotencyKey(batch)}
	request.ContentLength = int64(len(lines))
	request.Body = io.NopCloser(bytes.NewReader(lines))
	// With this, a request that meets a connection which the server has just closed is sent again.
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(lines)), nil }
	return request
}

func idempotencyKey(batch []*message.Message) string {
	if len(batch) == 1 {
		return url.PathEscape(batch[0].UniqueKey())
	}
	digest := sha256.New()
	for _, m := range batch {
		digest.Write([]byte(m.UniqueKey() + "\n"))
	}
	return "batch:" + hex.EncodeToString(digest.Sum(nil)[:16])
}

func (h *HTTP) judge(response *http.Response) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("POST to %s: %d %s", h.server, status, http.StatusText(status))
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		err = fmt.Errorf("%w; check the credentials in the sink's url and headers", err)
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		err = fmt.Errorf("%w; check the path in the sink's url", err)
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
	default:
		if status/100 == 4 {
			return err
		}
		if status/100 == 3 {
			err = fmt.Errorf("%w; redirects are not followed, so give the final url", err)
		}
	}
	// A server that limits its rate accepts some messages and not others, whatever they hold.
	limited := status == http.StatusTooManyRequests || response.Header.Get("Retry-After") != ""
	return &consume.UnavailableError{Err: err, RetryAfter: retryAfter(response.Header, time.Now()), Blameless: limited}
}

// retryAfter reads seconds or a date, which counts from the server's own clock if it names that.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if serverNow, err := http.ParseTime(header.Get("Date")); err == nil {
		now = serverNow
	}
	return max(until.Sub(now), 0)
}

// Close drops the idle connections.
func (h *HTTP) Close() error {
	h.transport.CloseIdleConnections()
	return nil
}
