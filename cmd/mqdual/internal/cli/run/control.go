package run

import (
	"log/slog"

	"github.com/mqdual/mqdual/cmd/mqdual/internal/cli/base"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/httpserve"
	"github.com/mqdual/mqdual/cmd/mqdual/internal/service/control"
	"github.com/mqdual/mqdual/pkg/config"
)

// serveControl opens the socket for ctl. Only one that the user has named is worth failing for.
func serveControl(env *base.Env, running control.Run, flag string, logger *slog.Logger) (stop func(), err error) {
	var socket *control.Socket
	switch path := control.NamedPath(flag, env.Getenv); path {
	case control.Off:
		return func() {}, nil
	case "":
		socket, err = control.ListenIn(control.Folders(env.Getenv))
		if err != nil {
			logger.Warn("no control socket, so mqdual ctl cannot reach this run; give --control a path in a writable folder, or off",
				"error", err)
			return func() {}, nil
		}
	default:
		socket, err = control.Listen(path)
		if err != nil {
			return nil, config.Errorf("no control socket: %v; give --control another path, or off", err)
		}
	}
	logger.Info("mqdual ctl can reach this run", "control", socket.Path)
	failed := func(err error) { logger.Error("mqdual ctl can no longer reach this run", "error", err) }
	return httpserve.Start(socket, control.Routes(running), failed), nil
}
