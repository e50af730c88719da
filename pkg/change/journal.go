package change

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdual/mqdual/internal/atomicfile"
)

var idPattern = regexp.MustCompile(`^\d{8}-\d{6}-[0-9a-f]{6}$`)

// newID makes an entry's id: the time in UTC, and a random ending.
func newID(now time.Time) string {
	var ending [3]byte
	_, _ = rand.Read(ending[:]) // It never fails.
	return fmt.Sprintf("%s-%x", now.UTC().Format("20060102-150405"), ending)
}

// IsID reports whether text has the form of an id, and so is safe as a file's name.
func IsID(text string) bool { return idPattern.MatchString(text) }

// The journal is one JSON file for each write, in a folder of the state folder for each kind.

func (s State) journalFolder(kind string) string { return filepath.Join(string(s), kind+"s") }

func (s State) entryPath(kind, id string) string {
	return filepath.Join(s.journalFolder(kind), id+".json")
}

// has reports whether the journal has an entry.
func (s State) has(kind, id string) bool {
	_, err := os.Stat(s.entryPath(kind, id))
	return err == nil
}

// record adds or replaces an entry, and returns once it is on disk. After a crash the entry is
// either the old one or the new one.
func (s State) record(entry *Entry) error {
	data, err := json.MarshalIndent(entry, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.WriteSynced(s.entryPath(entry.Kind, entry.ID), append(data, '\n'))
}

// History returns the journal's entries of some kinds, and an error for those that cannot be read.
func (s State) History(kinds ...Kind) (History, error) {
	history := History{}
	var errs []error
	for _, kind := range kinds {
		files, err := os.ReadDir(s.journalFolder(kind.Name))
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
		for _, file := range files {
			id, isJSON := strings.CutSuffix(file.Name(), ".json")
			if !isJSON || !IsID(id) {
				continue
			}
			entry, err := ReadEntry(s.entryPath(kind.Name, id), kind)
			if err != nil {
				errs = append(errs, err)
				continue
			}
			history = append(history, entry)
		}
	}
	slices.SortFunc(history, func(a, b *Entry) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.ID, a.ID)) })
	return history, errors.Join(errs...)
}
