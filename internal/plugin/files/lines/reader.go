package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

// HeadSize is how much of an input is enough to detect its format.
const HeadSize = 8 << 10

const bufferSize = 64 << 10

var (
	textBuffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	rawBuffers  = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, bufferSize) }}

	errBufferFull = errors.New("buffer full")
)

// A Position is a place in decoded text.
type Position struct {
	Offset int64 // the bytes before it
	Lines  int   // the newlines before it
}

// A Reader reads decoded text by lines, with lookahead. A returned slice is valid until the next read.
type Reader struct {
	// OnLongLine, if not nil, is called for each line over [MaxLine]. Otherwise
	// such a line is an error. Either way, reading continues with the next line.
	OnLongLine func(error)
	// Shared is set while the readers of several formats take turns on the text. See [NextItem].
	Shared bool

	raw       io.Reader     // nil if the input needs no decoding
	rawBuffer *bufio.Reader // wraps raw, since the decoder would read only 4 KiB at a time
	text      io.Reader     // raw, decoded; nil until the first read
	err       error         // the error that ended text

	buf        []byte
	start, end int      // the part of buf that is not yet consumed
	at         Position // of start
	lineLength int      // of the next line, once its newline has been found
	inLongLine bool     // the next line is the rest of one over MaxLine
}

// NewReader returns a Reader that does not decode r. It is for text that no user has saved, such as a live perf map.
func NewReader(r io.Reader) *Reader { return &Reader{text: r} }

// Decode returns a Reader of a user's file, which may be gzipped or UTF-16.
// If r is a Reader, Decode returns it, so that no text is decoded twice.
func Decode(r io.Reader) *Reader {
	if decoded, ok := r.(*Reader); ok {
		return decoded
	}
	return &Reader{raw: r}
}

// Reset makes r read a user's file from a position, at which rest begins.
// At the start of the file, r decodes it as [Decode] does. Any later position must be in plain UTF-8.
func (r *Reader) Reset(rest io.Reader, at Position) {
	*r = Reader{OnLongLine: r.OnLongLine, at: at}
	if at.Offset == 0 {
		r.raw = rest
	} else {
		r.text = rest
	}
}

// Position returns how much has been consumed.
func (r *Reader) Position() Position { return r.at }

// Line returns the number of the next line, from 1.
func (r *Reader) Line() int { return r.at.Lines + 1 }

// Buffered returns the text that has been read but not consumed.
func (r *Reader) Buffered() []byte { return r.buf[r.start:r.end] }

// Peek returns the next line, with its newline. Only the last line can lack one.
func (r *Reader) Peek() ([]byte, error) {
	if r.lineLength == 0 && !r.inLongLine {
		r.lineLength = bytes.IndexByte(r.Buffered(), '\n') + 1
	}
	if r.lineLength == 0 {
		if err := r.readLine(); err != nil {
			return nil, err
		}
	}
	return r.buf[r.start : r.start+r.lineLength], nil
}

// Skip consumes the line that Peek has returned.
func (r *Reader) Skip() {
	r.at.Lines++
	r.SkipPart(r.lineLength)
}

// SkipPart consumes the first n bytes of the line that Peek has returned. The rest is then the next line.
func (r *Reader) SkipPart(n int) {
	r.start += n
	r.at.Offset += int64(n)
	r.lineLength -= n
}

// readLine reads until the next line is buffered, and sets lineLength. It discards the lines over [MaxLine].
func (r *Reader) readLine() error {
	for {
		length, err := r.lineEnd(0)
		isLong := errors.Is(err, errBufferFull)
		if !isLong && (err != nil || !r.inLongLine) {
			r.lineLength = length
			return err
		}
		number, isReported := r.Line(), r.inLongLine
		r.discard(length)
		r.inLongLine = isLong
		if isReported {
			continue
		}
		err = fmt.Errorf("line %d: %w: a line is over %d MiB", number, ErrLimit, MaxLine>>20)
		if r.OnLongLine == nil {
			return err
		}
		r.OnLongLine(err)
	}
}

// lineEnd returns the end of the line that begins at from, or errBufferFull and the end of the buffer.
// Both offsets are relative to the first unconsumed byte.
func (r *Reader) lineEnd(from int) (int, error) {
	for searched := from; ; {
		if i := bytes.IndexByte(r.Buffered()[searched:], '\n'); i >= 0 {
			return searched + i + 1, nil
		}
		searched = len(r.Buffered())
		switch err := r.fill(); {
		case errors.Is(err, io.EOF) && searched > from:
			return searched, nil
		case errors.Is(err, errBufferFull):
			return searched, err
		case err != nil:
			return 0, err
		}
	}
}

// PeekAhead returns the line that is n lines after the next. It returns [io.EOF] if there is none within [MaxLine].
func (r *Reader) PeekAhead(n int) ([]byte, error) {
	var from, to int
	for range n + 1 {
		end, err := r.lineEnd(to)
		if errors.Is(err, errBufferFull) {
			return nil, io.EOF
		} else if err != nil {
			return nil, err
		}
		from, to = to, end
	}
	return r.Buffered()[from:to], nil
}

// Sniff calls decide with a growing prefix of the text, until decide returns true or the prefix is final.
// It reads no more than decide needs, since a live log may be idle for hours.
func (r *Reader) Sniff(decide func(head []byte, final bool) bool) error {
	for {
		err := r.fill()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		head := r.Buffered()
		final := err != nil || len(head) >= HeadSize
		if decide(head[:min(len(head), HeadSize)], final) || final {
			return nil
		}
	}
}

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	if r.start == r.end {
		if err := r.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.Buffered())
	r.discard(n)
	return n, nil
}

func (r *Reader) discard(n int) {
	r.at.Lines += bytes.Count(r.Buffered()[:n], []byte{'\n'})
	r.at.Offset += int64(n)
	r.start += n
	r.lineLength = 0
}

// fill buffers at least one more byte, or returns an error.
func (r *Reader) fill() error {
	if r.text == nil && r.err == nil {
		r.rawBuffer = rawBuffers.Get().(*bufio.Reader)
		r.rawBuffer.Reset(r.raw)
		r.text, r.err = decode(r.rawBuffer)
	}
	switch unread := r.Buffered(); {
	case r.err != nil:
		return r.err
	case r.buf == nil:
		r.buf = textBuffers.Get().(*[bufferSize]byte)[:]
	case r.start > 0:
		r.start, r.end = 0, copy(r.buf, unread)
	case r.end >= MaxLine:
		return errBufferFull
	case r.end == len(r.buf):
		r.buf = make([]byte, 2*len(r.buf))
		copy(r.buf, unread)
	}
	for r.err == nil {
		var n int
		if n, r.err = r.text.Read(r.buf[r.end:]); n > 0 {
			r.end += n
			return nil
		}
	}
	return r.err
}

// Release returns the buffers to their pools. Only Position, Line and Reset may be called afterwards.
func (r *Reader) Release() {
	if len(r.buf) == bufferSize {
		textBuffers.Put((*[bufferSize]byte)(r.buf))
	}
	if r.rawBuffer != nil {
		r.rawBuffer.Reset(nil)
		rawBuffers.Put(r.rawBuffer)
	}
	r.Reset(nil, r.at)
}

// Trim removes a line's LF or CRLF.
func Trim(line []byte) []byte {
	if Whole(line) {
		line = line[:len(line)-1]
	}
	if len(line) > 0 && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	return line
}

// Whole reports whether line ends in a newline.
func Whole(line []byte) bool { return len(line) > 0 && line[len(line)-1] == '\n' }
