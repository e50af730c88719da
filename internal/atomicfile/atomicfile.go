// Package atomicfile replaces a file in one step, so that no reader ever sees half of it.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Write replaces a file, and makes its folder if needed. Only the user can read either.
func Write(path string, data []byte) error { return replace(path, data, false) }

// WriteSynced is Write that returns once the file is on disk.
func WriteSynced(path string, data []byte) error { return replace(path, data, true) }

func replace(path string, data []byte, sync bool) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, ".*.tmp")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && sync {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name()) // The first error is the one to report.
		return err
	}
	if sync {
		syncFolder(folder)
	}
	return nil
}

// syncFolder ignores errors, since Windows and some network file systems cannot sync a folder.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		folder.Close()
	}
}
