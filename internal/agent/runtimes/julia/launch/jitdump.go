package launch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"time"
)

// The format is that of Linux's tools/perf/Documentation/jitdump-specification.txt.
const (
	dumpMagic  = 0x4A695444
	codeLoadID = 0
)

type recordHeader struct {
	ID, Size uint32
	Time     uint64
}

// A codeLoad is followed by the symbol, and by the code.
type codeLoad struct {
	recordHeader
	PID, Thread                     uint32
	Address, Start, CodeSize, Index uint64
}

// A function is one piece of machine code.
type function struct {
	symbol string
	size   int64
	loaded time.Duration // on the monotonic clock
	// linker is the thread that loaded it. Of several threads that generate code at once, that is the last to finish.
	linker uint32
}

var errNoDump = errors.New("it is not in the format of a jitdump")

// A dumpReader reads a jitdump as it grows. The zero value is at its start.
type dumpReader struct {
	offset int64
	// lacksHeader means that the file begins with a record, as it does once the probe has redirected it.
	lacksHeader bool
}

// read yields the functions whose records are complete within size bytes.
func (r *dumpReader) read(dump io.ReaderAt, size int64, yield func(function)) error {
	const maxSymbol, fileHeaderSizeAt = 4 << 10, 8
	headerSize, loadSize := int64(binary.Size(recordHeader{})), binary.Size(codeLoad{})
	buffer := make([]byte, loadSize+maxSymbol)
	for size-r.offset >= headerSize {
		n, _ := dump.ReadAt(buffer, r.offset) // The file may end before the buffer does.
		clear(buffer[n:])
		var load codeLoad
		_, _ = binary.Decode(buffer, binary.NativeEndian, &load) // The buffer is large enough.
		length, isFileHeader := int64(load.Size), r.offset == 0 && !r.lacksHeader
		if isFileHeader {
			length = int64(binary.NativeEndian.Uint32(buffer[fileHeaderSizeAt:]))
		}
		if length < headerSize || isFileHeader && load.ID != dumpMagic {
			return errNoDump
		}
		if length > size-r.offset {
			return nil
		}
		r.offset += length
		if load.ID == codeLoadID && load.CodeSize < uint64(length) {
			symbol, _, _ := bytes.Cut(buffer[loadSize:], []byte{0})
			yield(function{string(symbol), int64(load.CodeSize), time.Duration(load.Time), load.Thread})
		}
	}
	return nil
}
