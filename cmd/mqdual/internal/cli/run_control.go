package cli

import (
	"cmp"
	"log/slog"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/pkg/config"
)

// controlOff is the value of --control that asks for no socket.
const controlOff = "off"

// controlPath is the socket that the user has named, or "".
func (a *app) controlPath(flag string) string { return cmp.Or(flag, a.Getenv("MQDUAL_CONTROL")) }

// serveControl opens the socket for ctl. Only one that the user has named is worth failing for.
func (a *app) serveControl(running control.Run, flag string, logger *slog.Logger) (stop func(), err error) {
	var socket *control.Socket
	switch path := a.controlPath(flag); path {
	case controlOff:
		return func() {}, nil
	case "":
		if socket, err = control.ListenIn(control.Folders(a.Getenv)); err != nil {
			logger.Warn("no control socket, so mqdual ctl cannot reach this run; give --control a path in a writable folder, or off", "error", err)
			return func() {}, nil
		}
	default:
		if socket, err = control.Listen(path); err != nil {
			return nil, config.Errorf("no control socket: %v; give --control another path, or off", err)
		}
	}
	logger.Info("mqdual ctl can reach this run", "control", socket.Path)
	return serveHTTP(socket, control.Routes(running), func(err error) { logger.Error("mqdual ctl can no longer reach this run", "error", err) }), nil
}
