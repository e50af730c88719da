package sink

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/mqdual/mqdual/internal/filelock"
	"github.com/mqdual/mqdual/pkg/config"
	"github.com/mqdual/mqdual/pkg/consume"
	"github.com/mqdual/mqdual/pkg/message"
)

// File appends JSON lines to a file, and accepts them once they are on the disk. It follows the
// path through log rotation, and may share it with other Files, also those of other processes.
// It rejects nothing: every failure is an outage.
type File struct {
	path string

	mu      sync.Mutex
	current atomic.Pointer[openFile]
}

// NewFile opens nothing yet.
func NewFile(settings config.FileSink) (*File, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	if info, err := os.Stat(settings.Path); err == nil && !info.Mode().IsRegular() {
		return nil, notRegular(settings.Path)
	}
	return &File{path: settings.Path}, nil
}

func notRegular(path string) error {
	return fmt.Errorf("%s is a folder, pipe or device, which cannot be synced; name a regular file, or use the stdout sink", path)
}

// Deliver writes the batch and syncs it. Concurrent calls share their syncs.
func (f *File) Deliver(_ context.Context, batch []*message.Message) error {
	var file *openFile
	var write uint64
	err := withLines(batch, JSON, func(lines []byte) (err error) {
		earlier, earlierWrite := file, write
		file, write, err = f.append(lines)
		if err == nil && earlier != nil && earlier != file {
			return earlier.syncThrough(earlierWrite)
		}
		return err
	})
	if err == nil && file != nil {
		err = file.syncThrough(write)
	}
	if err != nil {
		return &consume.UnavailableError{Err: err, Blameless: true}
	}
	return nil
}

// append returns the file that took the lines, and the number of that write.
func (f *File) append(lines []byte) (*openFile, uint64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		file := f.current.Load()
		if file == nil || file.failed.Load() || !file.isAt(f.path) {
			if file != nil {
				file.retire()
			}
			var err error
			file, err = openForAppend(f.path)
			f.current.Store(file)
			if err != nil {
				return nil, 0, err
			}
		}
		if err := filelock.Holding(file.File, func() error { return file.append(lines) }); err != nil {
			return nil, 0, err
		}
		// A file that was rotated during the write may have been compressed without these lines.
		if write := file.writes.Add(1); file.isAt(f.path) {
			return file, write, nil
		}
	}
}

// Close does not wait for a write that hangs.
func (f *File) Close() error {
	if file := f.current.Swap(nil); file != nil {
		return file.Close()
	}
	return nil
}

type openFile struct {
	*os.File
	identity os.FileInfo
	writes   atomic.Uint64
	failed   atomic.Bool

	syncing sync.Mutex
	synced  uint64
	// syncErr stays: after a failed sync, the next may succeed although the data is gone.
	syncErr error
}

func openForAppend(path string) (*openFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return nil, err
	}
	identity, err := file.Stat()
	if err == nil && !identity.Mode().IsRegular() {
		err = notRegular(path)
	}
	if err == nil {
		err = syncFolder(filepath.Dir(path))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &openFile{File: file, identity: identity}, nil
}

// syncFolder makes a new file's name outlast a power cut. Windows has no call for that.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

func (f *openFile) isAt(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, f.identity)
}

func (f *openFile) append(lines []byte) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	// Another process may have died in the middle of a line at any time.
	size, err := f.mendLastLine(info.Size())
	if err != nil {
		return err
	}
	if _, err := f.Write(lines); err != nil {
		_ = f.cutAt(size) // If this fails too, the next write mends the line.
		return err
	}
	return nil
}

// mendLastLine makes the file end with a whole line, and returns its new size. Half a message is
// removed: it was never accepted, so it comes again. Any other text is kept, and its line ended.
func (f *openFile) mendLastLine(size int64) (int64, error) {
	start, err := f.lastLineStart(size)
	if err != nil || start == size {
		return size, err
	}
	if size-start <= maxLine {
		line := make([]byte, size-start)
		if _, err := f.ReadAt(line, start); err != nil {
			return 0, err
		}
		if isTorn(line) {
			return start, f.cutAt(start)
		}
	}
	_, err = f.WriteString("\n")
	return size + 1, err
}

// maxLine is above the JSON line of any message.
const maxLine = 512 << 20

func isTorn(line []byte) bool {
	const opening = `{"cluster":`
	line = bytes.TrimRight(line, "\x00") // After a power cut, unwritten blocks read as zeros.
	shared := min(len(line), len(opening))
	return string(line[:shared]) == opening[:shared] && !json.Valid(line)
}

func (f *openFile) lastLineStart(end int64) (int64, error) {
	for block := int64(1); end > 0; block = 64 << 10 {
		tail := make([]byte, min(block, end))
		end -= int64(len(tail))
		if _, err := f.ReadAt(tail, end); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(tail, '\n'); i >= 0 {
			return end + int64(i) + 1, nil
		}
	}
	return 0, nil
}

func (f *openFile) cutAt(size int64) error {
	if runtime.GOOS == "windows" {
		return os.Truncate(f.Name(), size) // There a handle that appends may not truncate.
	}
	return f.Truncate(size)
}

// syncThrough returns once a write and all before it are on the disk.
func (f *openFile) syncThrough(write uint64) error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.synced >= write {
		return nil
	}
	covered := f.writes.Load()
	f.syncErr = cmp.Or(f.syncErr, f.Sync())
	if f.syncErr != nil {
		f.failed.Store(true)
		return f.syncErr
	}
	f.synced = covered
	return nil
}

// retire closes the file. Callers that still wait for its sync learn the result from syncThrough.
func (f *openFile) retire() {
	_ = f.syncThrough(f.writes.Load())
	_ = f.Close()
}
