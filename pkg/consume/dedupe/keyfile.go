package dedupe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/mqdual/mqdual/internal/filelock"
)

// A key file is a header, a journal and a hash table, all little-endian. New marks are appended
// to the journal, and move to the table in one sweep when that is full. So a batch costs one
// write, a look-up one read, and only the journal is held in memory.
//
// Whatever part of a write is lost, a slot holds zeros or a mark that was really made.
const (
	magic         = "mqdual-dedupe\n"
	formatVersion = 1

	journalStart = 4096
	journalSlots = 48 << 10
	tableStart   = journalStart + journalSlots*slotSize
)

type header struct {
	Magic   [len(magic)]byte
	Version uint16
	// Salt picks the buckets, so that no producer can choose keys that crowd one.
	Salt uint64
	// Sweeps counts the times that the journal was emptied, and Journal the slots now in it.
	Sweeps  uint64
	Journal uint32
	// The table has 1<<Bits buckets.
	Bits uint32
}

// shortKey is as much of a Digest as a slot holds.
type shortKey [10]byte

func (d Digest) short() shortKey { return shortKey(d[:]) }

const slotSize = 16

// slot is a key, and in six bytes the epoch millisecond of its mark, which is 0 if there is none.
type slot [slotSize]byte

func newSlot(key shortKey, at int64) (s slot) {
	binary.LittleEndian.PutUint64(s[8:], uint64(at)<<16)
	copy(s[:], key[:])
	return s
}

func (s *slot) key() shortKey { return shortKey(s[:]) }

func (s *slot) markedAt() int64 { return int64(binary.LittleEndian.Uint64(s[8:]) >> 16) }

func slotsOf(data []byte) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		for len(data) > 0 && yield((*slot)(data)) {
			data = data[slotSize:]
		}
	}
}

// keyFile is an open store. All of its methods but Close must run inside locked.
type keyFile struct {
	*os.File
	header  header
	journal map[shortKey]int64
	bucket  [bucketSize]byte
}

func openKeyFile(path string) (*keyFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &keyFile{File: file, journal: map[shortKey]int64{}}, nil
}

func (f *keyFile) locked(run func() error) error {
	return filelock.Holding(f.File, func() error {
		if err := f.catchUp(); err != nil {
			return err
		}
		return run()
	})
}

// read fills data, with zeros from the end of the file on.
func (f *keyFile) read(data []byte, offset int64) error {
	n, err := f.ReadAt(data, offset)
	clear(data[n:])
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (f *keyFile) writeHeader() error {
	return binary.Write(io.NewOffsetWriter(f, 0), binary.LittleEndian, &f.header)
}

func (f *keyFile) readHeader() (h header, err error) {
	data := make([]byte, binary.Size(h))
	if err := f.read(data, 0); err != nil {
		return h, err
	}
	_, err = binary.Decode(data, binary.LittleEndian, &h)
	switch {
	case err != nil || h == header{}:
	case string(h.Magic[:]) == magic && h.Version > formatVersion:
		err = fmt.Errorf("it has format %d, from a later release; upgrade mqdual, or delete the file to forget its keys", h.Version)
	case string(h.Magic[:]) != magic || h.Journal > journalSlots || h.Bits > maxBits || h.Salt%2 == 0:
		err = errors.New("it is damaged, or no dedupe store; move it away to start a new one, which may let repeats through")
	}
	return h, err
}

// catchUp reads the marks that others have made since this process last held the lock.
func (f *keyFile) catchUp() error {
	known := f.header
	var err error
	f.header, err = f.readHeader()
	if err != nil {
		return err
	}
	if f.header == (header{}) {
		f.header = header{Magic: [len(magic)]byte([]byte(magic)), Version: formatVersion, Salt: rand.Uint64() | 1}
		// The header says how to read the table, so it must reach the disk first.
		if err := errors.Join(f.Truncate(0), f.writeHeader(), f.Sync()); err != nil {
			return err
		}
	}
	if known.Salt != f.header.Salt || known.Sweeps != f.header.Sweeps || known.Journal > f.header.Journal {
		clear(f.journal)
		known.Journal = 0
	}
	news := make([]byte, (f.header.Journal-known.Journal)*slotSize)
	err = f.read(news, journalStart+int64(known.Journal)*slotSize)
	for s := range slotsOf(news) {
		f.journal[s.key()] = s.markedAt()
	}
	return err
}

// markedAt is 0 for a key without a mark.
func (f *keyFile) markedAt(key shortKey) (int64, error) {
	if at, ok := f.journal[key]; ok {
		return at, nil
	}
	return f.lookUp(key)
}

// mark records keys. Marks made at or before expired may be dropped to make room.
func (f *keyFile) mark(keys []Digest, at, expired int64) error {
	for keys := range slices.Chunk(keys, journalSlots) {
		if int(f.header.Journal)+len(keys) > journalSlots {
			if err := f.sweep(expired); err != nil {
				return err
			}
		}
		slots := make([]byte, 0, len(keys)*slotSize)
		for _, key := range keys {
			s := newSlot(key.short(), at)
			slots = append(slots, s[:]...)
			f.journal[key.short()] = at
		}
		if _, err := f.WriteAt(slots, journalStart+int64(f.header.Journal)*slotSize); err != nil {
			return err
		}
		f.header.Journal += uint32(len(keys))
		if err := f.writeHeader(); err != nil {
			return err
		}
	}
	return nil
}

// sweep moves the journal into the table.
func (f *keyFile) sweep(expired int64) error {
	slots := make([]slot, 0, len(f.journal))
	for key, at := range f.journal {
		slots = append(slots, newSlot(key, at))
	}
	if err := f.insert(slots, max(expired, 0)); err != nil {
		return err
	}
	clear(f.journal)
	f.header.Sweeps++
	f.header.Journal = 0
	return f.writeHeader()
}

// forget removes the marks made at or after since, and counts those that had not expired.
func (f *keyFile) forget(since, expired int64) (int, error) {
	if err := f.sweep(expired); err != nil {
		return 0, err
	}
	count, err := f.erase(since, max(expired, 0))
	if err != nil {
		return 0, err
	}
	// Without these two, a power cut could bring forgotten marks back, and a replay be swallowed.
	_, err = f.WriteAt(make([]byte, journalSlots*slotSize), journalStart)
	return count, errors.Join(err, f.Sync())
}
