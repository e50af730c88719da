package dedupe

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

const (
	bucketSize = 64 * slotSize
	// maxBits allows a table of 256 GiB, or about 8,000 million keys.
	maxBits = 28

	// A sweep reads and writes up to blockBuckets at once, and passes over gaps of up to
	// gapBuckets rather than make another call.
	blockBuckets = 256
	gapBuckets   = 8
)

func (f *keyFile) buckets() int64 { return 1 << f.header.Bits }

func (f *keyFile) bucketOf(key shortKey) int64 {
	return int64(binary.LittleEndian.Uint64(key[:])*f.header.Salt>>32) & (f.buckets() - 1)
}

func offsetOf(bucket int64) int64 { return tableStart + bucket*bucketSize }

// lookUp is when the table says that a key was marked, or 0.
func (f *keyFile) lookUp(key shortKey) (int64, error) {
	if f.header.Sweeps == 0 {
		return 0, nil
	}
	if err := f.read(f.bucket[:], offsetOf(f.bucketOf(key))); err != nil {
		return 0, err
	}
	if s := find(f.bucket[:], key); s != nil {
		return s.markedAt(), nil
	}
	return 0, nil
}

func find(bucket []byte, key shortKey) *slot {
	start := binary.LittleEndian.Uint64(key[:])
	for s := range slotsOf(bucket) {
		if binary.LittleEndian.Uint64(s[:]) == start && s.key() == key {
			return s
		}
	}
	return nil
}

// isLive is false for a slot that may be used again: its mark has expired, or the table has
// grown and its key now belongs in another bucket.
func (f *keyFile) isLive(s *slot, bucket, expired int64) bool {
	return s.markedAt() > expired && f.bucketOf(s.key()) == bucket
}

// insert puts slots in their buckets, and doubles the table whenever one of those is full.
func (f *keyFile) insert(slots []slot, expired int64) (err error) {
	// Doubling first spares a small table a pass over the slots for each size.
	for f.buckets()*bucketSize < 2*int64(len(slots))*slotSize {
		if err := f.double(); err != nil {
			return err
		}
	}
	for {
		slots, err = f.insertWhatFits(slots, expired)
		if err != nil || len(slots) == 0 {
			return err
		}
		if err := f.double(); err != nil {
			return err
		}
	}
}

func (f *keyFile) insertWhatFits(slots []slot, expired int64) (left []slot, err error) {
	// Each element is a bucket above an index into slots, which sorts far faster than slots do.
	order := make([]int64, len(slots))
	for i := range slots {
		order[i] = f.bucketOf(slots[i].key())<<32 | int64(i)
	}
	slices.Sort(order)
	buffer := make([]byte, blockBuckets*bucketSize)
	for len(order) > 0 {
		first := order[0] >> 32
		size := 1
		for size < len(order) && order[size]>>32 < min(first+blockBuckets, order[size-1]>>32+gapBuckets) {
			size++
		}
		block := buffer[:(order[size-1]>>32-first+1)*bucketSize]
		if err := f.read(block, offsetOf(first)); err != nil {
			return nil, err
		}
		for _, element := range order[:size] {
			bucket := element >> 32
			s := slots[uint32(element)]
			data := block[(bucket-first)*bucketSize:][:bucketSize]
			if place := cmp.Or(find(data, s.key()), f.freeSlot(data, bucket, expired)); place != nil {
				*place = s
			} else {
				left = append(left, s)
			}
		}
		if _, err := f.WriteAt(block, offsetOf(first)); err != nil {
			return nil, err
		}
		order = order[size:]
	}
	return left, nil
}

func (f *keyFile) freeSlot(data []byte, bucket, expired int64) *slot {
	for s := range slotsOf(data) {
		if !f.isLive(s, bucket, expired) {
			return s
		}
	}
	return nil
}

// double appends a copy of the table to itself. Each key is then in both halves, and live in one.
func (f *keyFile) double() error {
	if f.header.Bits == maxBits {
		return errors.New("the store is full; shorten the ttl")
	}
	// An earlier try that was cut short may have left part of a copy.
	if err := f.Truncate(offsetOf(f.buckets())); err != nil {
		return err
	}
	table := io.NewSectionReader(f, tableStart, f.buckets()*bucketSize)
	if _, err := io.CopyBuffer(io.NewOffsetWriter(f, offsetOf(f.buckets())), table, make([]byte, blockBuckets*bucketSize)); err != nil {
		return err
	}
	f.header.Bits++
	return f.writeHeader()
}

// erase clears the slots marked at or after since, and counts the live ones.
func (f *keyFile) erase(since, expired int64) (count int, err error) {
	block := make([]byte, min(blockBuckets, f.buckets())*bucketSize)
	for first := int64(0); first < f.buckets(); first += blockBuckets {
		if err := f.read(block, offsetOf(first)); err != nil {
			return 0, err
		}
		changed := false
		for i := 0; i < len(block); i += slotSize {
			if s := (*slot)(block[i:]); s.markedAt() >= max(since, 1) {
				if f.isLive(s, first+int64(i/bucketSize), expired) {
					count++
				}
				*s, changed = slot{}, true
			}
		}
		if !changed {
			continue
		}
		if _, err := f.WriteAt(block, offsetOf(first)); err != nil {
			return 0, err
		}
	}
	return count, nil
}
