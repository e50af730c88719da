package config

import (
	"path/filepath"
	"runtime"
)

// StateFolder returns $MQDUAL_STATE, or else the user's state folder. It creates nothing.
func StateFolder(getenv func(string) string) (string, error) {
	switch {
	case getenv("MQDUAL_STATE") != "":
		return getenv("MQDUAL_STATE"), nil
	case getenv("XDG_STATE_HOME") != "":
		return filepath.Join(getenv("XDG_STATE_HOME"), "mqdual"), nil
	case runtime.GOOS == "windows" && getenv("LOCALAPPDATA") != "":
		return filepath.Join(getenv("LOCALAPPDATA"), "mqdual"), nil
	case getenv("HOME") != "":
		return filepath.Join(getenv("HOME"), ".local", "state", "mqdual"), nil
	}
	return "", Errorf("there is no home folder for the journal; set MQDUAL_STATE to a writable folder")
}
