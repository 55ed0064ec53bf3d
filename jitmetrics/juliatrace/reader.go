package juliatrace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
)

// ErrTorn is wrapped by the error for a statement that is cut short, or has other output inside it.
// Nothing of such a statement is returned, and reading can go on after it.
var ErrTorn = errors.New("torn statement")

const (
	// maxLines is the most lines that one statement may take. Only a newline in a name adds one.
	maxLines = 64
	// symbolLookahead is how far the real end of an unescaped Symbol("...") is looked for.
	symbolLookahead = 2
)

// A Reader reads statements one by one, and passes over other output. The input may be coloured,
// gzipped or UTF-16, and its lines may end in CRLF or begin with a log's timestamp.
type Reader struct {
	in     *lines.Stream
	column int  // how much of the next line is done with
	owed   bool // the last statement was torn between its time and the rest
	block  strings.Builder
}

// NewReader returns a Reader that reads r.
func NewReader(r io.Reader) *Reader { return &Reader{in: lines.NewStream(r)} }

// Next returns the next statement, or [io.EOF] after the last.
func (r *Reader) Next() (s Statement, err error) {
	if r.quick(&s) {
		return s, nil
	}
	return r.next()
}

func (r *Reader) next() (Statement, error) {
	for {
		raw, err := r.in.Peek(0)
		if err != nil {
			return Statement{}, err
		}
		number, text := r.in.Line(), lines.Trim(raw)[r.column:]
		at := bytes.Index(text, []byte(lines.StatementStart))
		if at < 0 {
			if r.column == 0 && r.in.Yields(raw, lines.JuliaTrace) {
				return Statement{}, lines.ErrOtherFormat
			}
			owed := r.owed
			if hasTime(text) {
				r.owed = !bytes.Contains(text, []byte(call))
			} else if cut := hasPrefix(text, call) && !lines.Whole(raw); !cut || owed {
				r.skipLines(1)
				continue
			}
			r.skipLines(1)
			return Statement{}, torn(number)
		}

		s := Statement{Line: number}
		ok, err := r.read(&s, raw, r.column+at)
		if err != nil {
			return Statement{}, err
		}
		remainder := r.owed && !s.Timed
		r.owed = false
		if remainder {
			continue
		} else if !ok {
			return Statement{}, torn(number)
		}
		return s, nil
	}
}

func torn(line int) error {
	return fmt.Errorf("line %d: %w: it is cut short, or other output landed inside it", line, ErrTorn)
}

// read consumes the statement whose call begins at raw[at], and reports whether it is intact.
// If it returns an error it has consumed nothing.
func (r *Reader) read(s *Statement, raw []byte, at int) (bool, error) {
	line := lines.Trim(raw)
	before := line[r.column:at]
	ok := s.readPrefix(before)
	if ok && !s.Timed && len(before) > 0 && hasTime(before) {
		ok = false // other output came between the time and the call
	}
	from, sc := at+len(call), scanner{depth: 1}
	end, result := sc.scan(line, from)
	switch {
	case result == interrupted:
		r.column = from
		return false, nil
	case result == broken:
		r.skipLines(1)
		return false, nil
	case result == insideName, sc.symbolDepth > 0 && !s.Timed:
		intact, err := r.readLines(s, line, from, end, sc, result)
		return ok && intact, err
	}
	s.Signature = string(line[from:end])
	return r.finish(s, raw, end) && ok, nil
}

// finish consumes what follows the closing parenthesis at raw[end], up to any further statement.
func (r *Reader) finish(s *Statement, raw []byte, end int) bool {
	after, _, more := bytes.Cut(lines.Trim(raw)[end+1:], []byte(lines.StatementStart))
	if more {
		r.column = end + 1 // files were joined without a newline
	} else {
		r.column = 0
		r.in.Skip(raw)
	}
	return s.readSuffix(after)
}

// readLines is read for a signature that may go on in the next lines: because a name is still open,
// or because it has a Symbol("...") whose apparent end can be part of the name.
func (r *Reader) readLines(s *Statement, line []byte, from, end int, sc scanner, result outcome) (bool, error) {
	prefixed := len(lines.TrimLogPrefix(line)) < len(line)
	signature := bytes.Clone(line[from:]) // looking ahead invalidates line
	limit, first := maxLines, result
	if first == closed {
		limit, sc = 1+symbolLookahead, scanner{depth: sc.symbolDepth, quote: symbolQuote}
	}
	for i := 1; i < limit; i++ {
		raw, err := r.in.Peek(i)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return false, err
		}
		whole := lines.Trim(raw)
		next := whole
		if prefixed {
			next = lines.TrimLogPrefix(whole)
		}
		if startsAfresh(next) {
			break
		}
		stop, result := sc.scan(next, 0)
		signature = append(append(signature, '\n'), next[:stop]...)
		if result == closed {
			s.Signature = string(signature)
			r.skipLines(i)
			return r.finish(s, raw, len(whole)-len(next)+stop), nil
		} else if result != insideName {
			break
		}
	}
	if first != closed {
		r.skipLines(1)
		return false, nil
	}
	raw, err := r.in.Peek(0)
	s.Signature = string(signature[:end-from])
	return err == nil && r.finish(s, raw, end), err
}

// startsAfresh reports whether line is a statement in its own right, which a cut name must not swallow.
// One that has neither a time nor a quote cannot close a name, and may be part of it.
func startsAfresh(line []byte) bool {
	before, after, ok := bytes.Cut(line, []byte(lines.StatementStart))
	return ok && (hasTime(before) || bytes.Contains(after, []byte(`var"`)) || bytes.Contains(after, []byte(`Symbol("`)))
}

// skipLines consumes n lines that have been peeked at, so that nothing is read and no slice moves.
func (r *Reader) skipLines(n int) {
	r.column = 0
	for range n {
		_, _ = r.in.Next()
	}
}
