package juliatrace

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// ErrTorn is wrapped by the error for a statement that is truncated, or interleaved with other output.
// Nothing of such a statement is returned, and reading can continue after it.
var ErrTorn = errors.New("torn statement")

// A Reader reads statements one by one, and skips other output. The input may be colored,
// gzipped or UTF-16, and its lines may end in CRLF or begin with a log's timestamp.
//
// It reads the form that Julia writes, precompile(Tuple{...}). The form precompile(f, (types...)) is other output.
type Reader struct {
	in      *lines.Reader
	grammar grammar
}

// NewReader returns a Reader that reads r.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: lines.Decode(r)}
}

// Next returns the next statement, or [io.EOF] after the last.
func (r *Reader) Next() (s Statement, err error) { return lines.NextItem(r.in, &r.grammar) }

const (
	// maxLines is the most lines that one statement may take. Only a newline in a name adds one.
	maxLines = 64
	// symbolLookahead is how many lines are searched for the real end of an unescaped Symbol("...").
	symbolLookahead = 2
)

type grammar struct {
	// tornAfterTime is set if other output came between the last statement's time and its call.
	// That statement has been reported as torn, so its call must not count as an untimed statement.
	tornAfterTime bool
}

// Claims accepts a line with a statement, with the time of one, or with a call truncated by the end of the input.
func (g *grammar) Claims(line []byte) bool {
	if hasStatement(line) || hasTime(line) {
		return true
	}
	isTruncatedCall := !lines.Whole(line) && hasPrefix(line, call) && bytes.HasPrefix([]byte(statementStart), line)
	return isTruncatedCall && !g.tornAfterTime
}

func (g *grammar) Parse(in *lines.Reader, line []byte) (Statement, error) {
	s := Statement{Line: in.Line()}
	at := bytes.Index(line, []byte(statementStart))
	if at < 0 {
		g.tornAfterTime = !bytes.Contains(line, []byte(call))
		in.Skip()
		return Statement{}, torn(s.Line)
	}
	validPrefix := s.readPrefix(line[:at])
	intact, err := s.readCall(in, lines.Trim(line), at+len(call))
	if err != nil {
		return Statement{}, err
	}
	isRestOfTorn := g.tornAfterTime && !s.Timed
	g.tornAfterTime = false
	switch {
	case isRestOfTorn:
		return Statement{}, lines.ErrNoItem
	case !validPrefix, !intact:
		return Statement{}, torn(s.Line)
	}
	return s, nil
}

func torn(line int) error {
	return fmt.Errorf("line %d: %w: it is truncated, or interleaved with other output", line, ErrTorn)
}

func hasStatement(text []byte) bool { return bytes.Contains(text, []byte(statementStart)) }

// readCall consumes the call whose signature begins at line[from], and reports whether it is intact.
// If it returns an error it has consumed nothing.
func (s *Statement) readCall(in *lines.Reader, line []byte, from int) (intact bool, err error) {
	sc := scanner{depth: 1}
	end, result := sc.scan(line, from)
	switch {
	case result == interrupted:
		in.SkipPart(from)
		return false, nil
	case result == broken:
		in.Skip()
		return false, nil
	case result == insideName, sc.symbolDepth > 0 && !s.Timed && !hasStatement(line[end:]):
		return s.readMultiline(in, line, from, end, sc)
	}
	s.Signature = string(line[from:end])
	return s.finish(in, line, end), nil
}

// finish consumes what follows the closing parenthesis at line[end], up to any further statement.
func (s *Statement) finish(in *lines.Reader, line []byte, end int) (intact bool) {
	after, _, another := bytes.Cut(line[end+1:], []byte(statementStart))
	if another {
		in.SkipPart(end + 1) // files were joined without a newline
	} else {
		in.Skip()
	}
	return s.readSuffix(after)
}

// readMultiline is readCall for a signature that may continue on the next lines. Either a name is still open, or
// the line has a Symbol("...") whose apparent end can be part of the name. The scanner has read the line.
func (s *Statement) readMultiline(in *lines.Reader, line []byte, from, end int, sc scanner) (intact bool, err error) {
	prefixed := len(trimLogPrefix(line)) < len(line)
	signature := bytes.Clone(line[from:]) // PeekAhead invalidates line
	seemsClosed, limit := sc.quote == unquoted, maxLines
	if seemsClosed {
		limit, sc = 1+symbolLookahead, scanner{depth: sc.symbolDepth, quote: symbolQuote}
	}
	for ahead := 1; ahead < limit; ahead++ {
		raw, err := in.PeekAhead(ahead)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return false, err
		}
		whole := lines.Trim(raw)
		next := whole
		if prefixed {
			next = trimLogPrefix(whole)
		}
		if isNewStatement(next) {
			break
		}
		stop, result := sc.scan(next, 0)
		signature = append(append(signature, '\n'), next[:stop]...)
		if result == closed {
			s.Signature = string(signature)
			return s.finishAhead(in, ahead, len(whole)-len(next)+stop)
		} else if result != insideName {
			break
		}
	}
	if !seemsClosed {
		in.Skip()
		return false, nil
	}
	s.Signature = string(signature[:end-from])
	return s.finishAhead(in, 0, end)
}

// finishAhead is finish for a line that is some lines ahead, and is already buffered.
func (s *Statement) finishAhead(in *lines.Reader, ahead, end int) (intact bool, err error) {
	for ; ; ahead-- {
		line, err := in.Peek()
		if err != nil {
			return false, err
		}
		if ahead == 0 {
			return s.finish(in, lines.Trim(line), end), nil
		}
		in.Skip()
	}
}

// isNewStatement reports whether line is a separate statement, and so not the rest of a truncated name.
// A statement with neither a time nor a quote cannot close a name, and may be part of it.
func isNewStatement(line []byte) bool {
	before, after, found := bytes.Cut(line, []byte(statementStart))
	opensQuote := bytes.Contains(after, []byte(`var"`)) || bytes.Contains(after, []byte(`Symbol("`))
	return found && (hasTime(before) || opensQuote)
}

// These are the parts of what Docker, Compose, Kubernetes and journald put before each line.
const (
	serviceName     = `(?:\x1b\[[\d;]*m)?[\w.-]+ +\|(?: \x1b\[0m|\x1b\[0m | )|\[pod/\S+\] `
	date            = `(?:[A-Z][a-z]{2} )?\d{4}-\d\d-\d\d[T ]|[A-Z][a-z]{2} [ \d]\d `
	clockTime       = `(?:` + date + `)\d\d:\d\d:\d\d[\d.:+Z-]*(?: [A-Z]{3,4})?`
	timestamp       = clockTime + `|\[ *\d+\.\d{6}\]|\d{10}\.\d{6}`
	streamOrProgram = `std(?:out|err) F |\S+ \S+\[\d+\]: `
)

var logPrefix = lines.Pattern{
	Expr: `^(?:` + serviceName + `)?(?:(?:` + timestamp + `) (?:` + streamOrProgram + `)?)?`,
}

// trimLogPrefix removes the timestamp or service name that a log system put before a line.
func trimLogPrefix(line []byte) []byte { return line[len(logPrefix.Regexp().Find(line)):] }
