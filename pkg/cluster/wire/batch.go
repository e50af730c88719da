package wire

import (
	"bytes"
	"encoding/binary"
	"sync"

	"github.com/klauspost/compress/zlib"
)

// Zlib is the sysFlag of bodies that Compress made. Every client release reads it.
const Zlib = flagCompressed

// BatchEntryOverhead is what AppendBatchEntry adds to a body and its properties.
const BatchEntryOverhead = 22

// AppendBatchEntry appends one message to the body of a SendBatch request.
func AppendBatchEntry(dst []byte, flag int32, body []byte, properties string) []byte {
	be := binary.BigEndian
	dst = be.AppendUint32(dst, uint32(BatchEntryOverhead+len(body)+len(properties)))
	dst = be.AppendUint32(be.AppendUint64(dst, 0), uint32(flag)) // The broker fills in magic and checksum.
	dst = append(be.AppendUint32(dst, uint32(len(body))), body...)
	return append(be.AppendUint16(dst, uint16(len(properties))), properties...)
}

var compressors = sync.Pool{New: func() any {
	compressor, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // The level is valid.
	return compressor
}}

// Compress returns a body in the form that Zlib announces.
func Compress(body []byte) []byte {
	compressor := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	var compressed bytes.Buffer
	compressor.Reset(&compressed)
	_, _ = compressor.Write(body) // A buffer takes everything.
	compressor.Close()
	return compressed.Bytes()
}
