package pystats

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// A dump is lines of the form "label: value". Every version of CPython begins and ends it with these labels.
const (
	firstLabel = "opcode[BINARY_SLICE].specializable"
	lastLabel  = "Rare event (watched_globals_modification)"
)

type grammar struct{}

// Claims accepts a dump's first line, and the last line of a dump whose start is missing.
func (grammar) Claims(line []byte) bool {
	if lines.Whole(line) && bytes.IndexByte(line, ':') < 0 {
		return false
	}
	if _, after, found := bytes.Cut(line, []byte(firstLabel)); found {
		return !bytes.HasPrefix(after, []byte(`"`)) // JSON among other text is not read
	}
	return bytes.Contains(line, []byte(lastLabel+":"))
}

func (grammar) Parse(in *lines.Reader, line []byte) (Stats, error) {
	start := in.Line()
	in.Skip()
	switch label, _ := splitLine(line); {
	case bytes.HasSuffix(label, []byte(firstLabel)):
		return readDump(in, start)
	case !lines.Whole(line) && bytes.Contains(lines.Trim(line), []byte("\r")):
		return badDump(start, errors.New("its lines end in CR alone; convert them to LF or CRLF"))
	case bytes.HasSuffix(label, []byte(lastLabel)):
		return badDump(start, errors.New("it ends here, but its first line is missing"))
	case !lines.Whole(line) && label == nil:
		return badDump(start, fmt.Errorf("it is truncated at line %d", start))
	}
	return Stats{}, lines.ErrNoItem
}

// badDump returns the result for a malformed dump that began at the given line.
func badDump(start int, cause error) (Stats, error) {
	return Stats{}, fmt.Errorf("line %d: %w: %w", start, ErrBadDump, cause)
}

var errNoNewline = errors.New("its last line has no newline, so it may be half-written; if it is complete, add one")

// readDump reads the lines after a dump's first. It reads a malformed dump to its end, and returns the first error.
func readDump(in *lines.Reader, start int) (Stats, error) {
	dump := builder{Stats: Stats{Dumps: 1}}
	var firstErr error
	for {
		number := in.Line()
		line, err := in.Peek()
		if errors.Is(err, io.EOF) {
			return badDump(start, cmp.Or(firstErr, fmt.Errorf("it is truncated at line %d", number-1)))
		} else if err != nil {
			return Stats{}, err
		}
		if isOpcodeCount(line) {
			in.Skip()
			continue
		}
		label, value := splitLine(line)
		if bytes.HasSuffix(label, []byte(firstLabel)) {
			return badDump(start, cmp.Or(firstErr, fmt.Errorf("it is truncated by another dump at line %d", number)))
		}
		in.Skip()
		if bytes.HasSuffix(label, []byte(lastLabel)) {
			if !lines.Whole(line) {
				return badDump(start, cmp.Or(firstErr, errNoNewline))
			}
			if err := cmp.Or(firstErr, dump.check()); err != nil {
				return badDump(start, err)
			}
			return dump.Stats, nil
		}
		if err := dump.set(label, value); err != nil && firstErr == nil && lines.Whole(line) {
			firstErr = fmt.Errorf("at line %d, %w", number, err)
		}
	}
}

// isOpcodeCount reports whether line is one of the opcodes' counts. They are nine tenths of
// a dump, and none is kept, so they are skipped without being split.
func isOpcodeCount(line []byte) bool {
	const prefix = "opcode["
	// The first line of another dump is an opcode's too, and can directly follow a truncated line.
	const firstEnd = "able : 1"
	text := lines.Trim(bytes.TrimLeft(line, " "))
	return len(text) >= len(firstEnd) && string(text[:len(prefix)]) == prefix &&
		string(text[len(text)-len(firstEnd):]) != firstEnd
}

// splitLine splits at the last colon, since a log's prefix can contain others. It returns nil for a line with none.
func splitLine(line []byte) (label, value []byte) {
	colon := bytes.LastIndexByte(line, ':')
	if colon < 0 {
		return nil, nil
	}
	return bytes.TrimRight(line[:colon], " "), line[colon+1:]
}
