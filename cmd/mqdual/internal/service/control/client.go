package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/mqdual/mqdual/pkg/config"
)

// ErrNoRun says that nothing listens on a socket.
var ErrNoRun = errors.New("no run is listening")

// ErrUnanswered says that a request was sent, and may yet be acted on.
var ErrUnanswered = errors.New("no answer")

// Client talks to the run behind one socket.
type Client struct {
	Path    string
	Timeout time.Duration
}

// Status asks for the run's status.
func (c Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "status", struct{}{})
}

// Set returns once the change is in force.
func (c Client) Set(ctx context.Context, change Change) (Changed, error) {
	return call[Changed](ctx, c, http.MethodPost, "set", change)
}

// Reload makes the run read its config file now.
func (c Client) Reload(ctx context.Context) (Reloaded, error) {
	return call[Reloaded](ctx, c, http.MethodPost, "reload", struct{}{})
}

// Forget returns once the keys are gone.
func (c Client) Forget(ctx context.Context, forget Forget) (Forgotten, error) {
	return call[Forgotten](ctx, c, http.MethodPost, "forget", forget)
}

func call[Result, Request any](ctx context.Context, c Client, method, action string, request Request) (result Result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, fmt.Errorf("waited %s", c.Timeout))
	defer cancel()
	body, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	asking, err := http.NewRequestWithContext(ctx, method, "http://mqdual/v1/"+action, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	connection, err := dial(ctx, c.Path)
	switch {
	case errors.Is(err, errRefused), errors.Is(err, fs.ErrNotExist):
		return result, fmt.Errorf("%w on %s", ErrNoRun, c.Path)
	case errors.Is(err, fs.ErrPermission):
		return result, fmt.Errorf("%w; only the user that started the run can control it", err)
	case err != nil:
		return result, err
	}
	defer connection.Close()
	connected := func(context.Context, string, string) (net.Conn, error) { return connection, nil }
	transport := &http.Transport{DisableKeepAlives: true, DialContext: connected}
	response, err := transport.RoundTrip(asking)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return result, fmt.Errorf("%w on %s: %w", ErrUnanswered, c.Path, err)
	}
	switch text := strings.TrimSpace(string(body)); {
	case response.StatusCode == http.StatusBadRequest:
		return result, config.Errorf("%s", text)
	case response.StatusCode == http.StatusInternalServerError:
		return result, errors.New(text)
	case response.StatusCode != http.StatusOK || json.Unmarshal(body, &result) != nil:
		return result, fmt.Errorf("what listens on %s does not know %q; check the path, and use the run's release of mqdual", c.Path, action)
	}
	return result, nil
}
