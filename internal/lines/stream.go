// Package lines reads text as people really save it, within fixed limits. Every reader goes through it.
package lines

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

// The limits on input. The largest real values seen are an 83 kB line, a 1.2 MB profile and a depth of 7.
const (
	MaxLine  = 16 << 20
	MaxSize  = 1 << 30 // of unpacked gzip data, and of a JSON document
	MaxDepth = 100     // of JSON nesting
)

var (
	// ErrLimit is wrapped by the errors for input past a limit.
	ErrLimit = errors.New("too large")
	// ErrNotText is wrapped by the errors for binary files and archives.
	ErrNotText = errors.New("not readable")
	// ErrEncoding is wrapped by the errors for what may well be input, but in a form that is not read.
	ErrEncoding = errors.New("not readable")
	// ErrWait is what a growing file returns in place of [io.EOF]. It consumes nothing:
	// a Stream, and a line reader on top of it, can be asked again later.
	ErrWait = errors.New("no more input yet")
)

const bufferSize = 128 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// A Stream is decoded input, with lookahead by lines. Slices that it returns are valid until the next call.
// It holds no buffer while it is drained, so many can stay open.
type Stream struct {
	src        decoder
	buf        []byte
	start, end int   // the unread part of buf
	err        error // final
	lines      int   // consumed
	used       bool
	detected   bool // a Detector has seen it, and can again
}

// NewStream returns a Stream that reads r, or r itself if it is one.
func NewStream(r io.Reader) *Stream {
	if s, ok := r.(*Stream); ok {
		return s
	}
	return &Stream{src: decoder{src: r}}
}

// Line returns the number of the next line, from 1.
func (s *Stream) Line() int { return s.lines + 1 }

// Used reports whether the input has held anything so far.
func (s *Stream) Used() bool { return s.used }

// Buffered returns the bytes that are unread and at hand.
func (s *Stream) Buffered() []byte { return s.buf[s.start:s.end] }

// Discard consumes n buffered bytes.
func (s *Stream) Discard(n int) {
	s.lines += bytes.Count(s.buf[s.start:s.start+n], []byte{'\n'})
	s.start += n
}

// Skip consumes the line that Peek(0) returned.
func (s *Stream) Skip(line []byte) {
	s.lines++
	s.start += len(line)
}

// Next consumes and returns a line.
func (s *Stream) Next() ([]byte, error) {
	data := s.Buffered()
	if n := bytes.IndexByte(data, '\n') + 1; n > 0 { // as nearly always
		s.Skip(data[:n])
		return data[:n], nil
	}
	line, err := s.Peek(0)
	if err == nil {
		s.Skip(line)
	}
	return line, err
}

// Peek returns the line that is skip lines ahead, with its newline. Only the last line can lack one.
func (s *Stream) Peek(skip int) ([]byte, error) {
	from, searched := 0, 0 // relative to s.start, which fill may move
	for {
		data := s.Buffered()
		if i := bytes.IndexByte(data[searched:], '\n'); i >= 0 {
			if searched += i + 1; skip == 0 {
				return data[from:searched], nil
			}
			from, skip = searched, skip-1
			continue
		}
		searched = len(data)
		if err := s.fill(); errors.Is(err, io.EOF) && skip == 0 && from < searched {
			return s.Buffered()[from:], nil
		} else if err != nil {
			return nil, err
		}
	}
}

// Head returns at least the next n bytes, or fewer with the error that stopped it.
func (s *Stream) Head(n int) ([]byte, error) {
	for s.end-s.start < n {
		if err := s.fill(); err != nil {
			return s.Buffered(), err
		}
	}
	return s.Buffered(), nil
}

// Read implements [io.Reader].
func (s *Stream) Read(p []byte) (int, error) {
	data, err := s.Head(1)
	n := copy(p, data)
	s.Discard(n)
	return n, err
}

// fill buffers at least one more byte, or returns an error.
func (s *Stream) fill() error {
	err := s.err
	if err == nil {
		err = s.makeRoom()
	}
	for n := 0; n == 0 && err == nil; {
		n, err = s.src.Read(s.buf[s.end:])
		s.end += n
		if n > 0 {
			s.used = true
			if !errors.Is(err, ErrWait) {
				s.err = err
			}
			return nil
		}
	}
	if !errors.Is(err, ErrWait) {
		s.err = err
	}
	if s.start == s.end {
		s.release()
	}
	return err
}

func (s *Stream) makeRoom() error {
	unread := s.Buffered()
	switch {
	case s.buf == nil:
		s.buf = buffers.Get().(*[bufferSize]byte)[:]
	case s.start > 0:
		s.start, s.end = 0, copy(s.buf, unread)
	case s.end < len(s.buf):
	case len(s.buf) >= MaxLine:
		return fmt.Errorf("line %d: %w: a line is over %d MiB", s.Line(), ErrLimit, MaxLine>>20)
	default:
		s.buf = append(make([]byte, 0, 2*len(s.buf)), unread...)[:2*len(s.buf)]
	}
	return nil
}

func (s *Stream) release() {
	if len(s.buf) == bufferSize {
		buffers.Put((*[bufferSize]byte)(s.buf))
	}
	s.buf, s.start, s.end = nil, 0, 0
}

// Trim removes a line's LF or CRLF.
func Trim(line []byte) []byte {
	if n := len(line); n > 0 && line[n-1] == '\n' {
		line = line[:n-1]
	}
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	return line
}

// Whole reports whether line has its newline.
func Whole(line []byte) bool { return len(line) > 0 && line[len(line)-1] == '\n' }
