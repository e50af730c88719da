package wire

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MaxBodySize is the most that one body may decompress to. Producers stop at 4 MiB by default.
const MaxBodySize = 64 << 20

// usualBodySize is the most that is decompressed in one pass. A larger body is measured first, so
// that one over the limit takes no more memory than this.
const usualBodySize = 4 << 20

// decompressor keeps the codecs' tables between messages: building them costs more than a body.
type decompressor struct {
	input  bytes.Reader
	output bytes.Buffer
	zlib   io.ReadCloser
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

var decompressors = sync.Pool{New: func() any { return new(decompressor) }}

func decompress(body []byte, codec uint32) ([]byte, error) {
	if len(body) == 0 {
		return nil, io.ErrUnexpectedEOF // Some decoders would take it for an empty body.
	}
	d := decompressors.Get().(*decompressor)
	defer decompressors.Put(d)
	d.input.Reset(body)
	defer d.input.Reset(nil)
	reader, err := d.open(codec)
	if err != nil {
		return nil, err
	}
	d.output.Reset()
	size, err := d.output.ReadFrom(io.LimitReader(reader, usualBodySize+1))
	if err != nil {
		return nil, err
	}
	if size <= usualBodySize {
		return bytes.Clone(d.output.Bytes()), nil
	}

	rest, err := io.Copy(io.Discard, io.LimitReader(reader, MaxBodySize+1-size))
	if err != nil {
		return nil, err
	}
	size += rest
	if size > MaxBodySize {
		return nil, fmt.Errorf("it is over the limit of %d MiB", MaxBodySize>>20)
	}
	d.input.Reset(body)
	reader, err = d.open(codec)
	if err != nil {
		return nil, err
	}
	whole := make([]byte, size)
	_, err = io.ReadFull(reader, whole)
	return whole, err
}

func (d *decompressor) open(codec uint32) (reader io.Reader, err error) {
	switch codec {
	case 0, 3:
		if d.zlib == nil {
			d.zlib, err = zlib.NewReader(&d.input)
			return d.zlib, err
		}
		return d.zlib, d.zlib.(zlib.Resetter).Reset(&d.input, nil)
	case 1:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(&d.input)
		return d.lz4, nil
	case 2:
		if d.zstd == nil {
			d.zstd, err = zstd.NewReader(&d.input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxBodySize))
			return d.zstd, err
		}
		return d.zstd, d.zstd.Reset(&d.input)
	}
	return nil, fmt.Errorf("unknown compression type %d", codec)
}
