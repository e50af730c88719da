package change

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

var idPattern = regexp.MustCompile(`^\d{8}-\d{6}-[0-9a-f]{6}$`)

// NewID makes an entry's id: the time in UTC, and a random ending.
func NewID(now time.Time) string {
	var ending [3]byte
	_, _ = rand.Read(ending[:]) // It never fails.
	return fmt.Sprintf("%s-%x", now.UTC().Format("20060102-150405"), ending)
}

// IsID reports whether text has the form of an id, and so is safe as a file's name.
func IsID(text string) bool { return idPattern.MatchString(text) }

// Journal is a folder with one JSON file for each write of one kind.
type Journal string

// Journal returns the journal of one command, such as "reset".
func (s State) Journal(kind string) Journal { return Journal(filepath.Join(string(s), kind)) }

// Path is where an entry is kept.
func (j Journal) Path(id string) string { return filepath.Join(string(j), id+".json") }

// IDs lists the entries, sorted. A journal that was never written has none.
func (j Journal) IDs() ([]string, error) {
	files, err := os.ReadDir(string(j))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var ids []string
	for _, file := range files {
		if id, ok := strings.CutSuffix(file.Name(), ".json"); ok && IsID(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Begin is Put for an entry that must be on disk before a write. Its failure is a Refusal.
func (j Journal) Begin(id string, entry any) error {
	if err := j.Put(id, entry); err != nil {
		return unwritable(err)
	}
	return nil
}

// Put adds or replaces an entry, and returns once it is on disk. After a crash the entry is either
// the old one or the new one.
func (j Journal) Put(id string, entry any) error {
	data, err := json.MarshalIndent(entry, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(j), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(string(j), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(append(data, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), j.Path(id)); err != nil {
		return err
	}
	if folder, err := os.Open(string(j)); err == nil {
		_ = folder.Sync() // Windows and some network file systems cannot sync a folder.
		folder.Close()
	}
	return nil
}
