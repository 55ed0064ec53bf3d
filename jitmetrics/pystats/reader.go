package pystats

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
)

// ErrBadDump is wrapped by the error for a dump that is cut, half-written or garbled.
// Nothing of such a dump is returned, and reading can go on after it.
var ErrBadDump = errors.New("dump not counted")

// A Reader reads dumps one by one. The input may be gzipped or UTF-16, and its lines may end
// in CRLF or begin with a log's timestamp.
type Reader struct {
	in       *lines.Stream
	started  bool
	finished bool

	dump     *builder // nil between dumps
	begun    int      // the line on which it began
	damage   error    // the first fault in it
	skimming bool     // within its opcode lines
}

// NewReader returns a Reader that reads r.
func NewReader(r io.Reader) *Reader { return &Reader{in: lines.NewStream(r)} }

// Next returns the next dump, or [io.EOF] after the last. A JSON summary comes as one sum of dumps.
func (r *Reader) Next() (Stats, error) {
	if r.finished {
		return Stats{}, io.EOF
	}
	if !r.started {
		head, err := r.in.JSONHead()
		if err != nil {
			return Stats{}, err
		}
		r.started = true
		if lines.JSONFormat(head) == lines.PystatsJSON {
			r.finished = true
			return readJSON(r.in)
		}
	}
	for {
		if r.skimming {
			r.skim()
		}
		if r.dump == nil {
			if line, err := r.in.Peek(0); err == nil && r.in.Yields(line, lines.PystatsText) {
				return Stats{}, lines.ErrOtherFormat
			}
		}
		number := r.in.Line()
		line, err := r.in.Next()
		if err != nil && errors.Is(err, io.EOF) && r.dump != nil {
			return Stats{}, r.abandon(fmt.Errorf("it is cut short at line %d", number-1))
		} else if err != nil {
			return Stats{}, err
		}
		if last, err := r.take(line, number); err != nil {
			return Stats{}, err
		} else if last {
			return r.end(line, number)
		}
	}
}

// skim passes over opcode lines, which are nine tenths of a dump, without splitting them.
//
// It hops between the lines that have a z, which is rare. As long as those are opcode lines and
// not a dump's first, all before them are too: the first line of a dump has a z, and so does a
// line in each section after the opcodes.
func (r *Reader) skim() {
	data, safe := r.in.Buffered(), 0
	for {
		z := bytes.IndexByte(data[safe:], 'z')
		if z < 0 || safe+z+len("zable") > len(data) {
			break
		}
		before, after := data[:safe+z], data[safe+z:]
		if !hasSuffix(before, "].speciali") || after[len("za")] == 'b' && hasSuffix(before, "[BINARY_SLICE].speciali") {
			r.skimming = false
			break
		}
		safe += z + 1
	}
	r.in.Discard(bytes.LastIndexByte(data[:safe], '\n') + 1)
}

func hasSuffix(b []byte, suffix string) bool {
	return len(b) >= len(suffix) && b[len(b)-1] == suffix[len(suffix)-1] && string(b[len(b)-len(suffix):]) == suffix
}

// take interprets one line. It reports whether that is a dump's last.
func (r *Reader) take(line []byte, number int) (last bool, err error) {
	colon := len(line) - 1
	for colon >= 0 && line[colon] != ':' {
		colon--
	}
	if colon < 0 {
		if r.dump == nil && !lines.Whole(line) && bytes.Contains(line, []byte(lines.DumpFirstLabel)) {
			r.dump, r.begun = new(builder), number
		}
		return false, nil
	}
	label := line[:colon]
	for len(label) > 0 && label[len(label)-1] == ' ' {
		label = label[:len(label)-1]
	}
	switch {
	case hasSuffix(label, lines.DumpFirstLabel):
		if r.dump != nil {
			err = r.abandon(fmt.Errorf("it is cut short by another dump at line %d", number))
		}
		r.dump, r.begun, r.skimming = &builder{Stats: Stats{Dumps: 1}}, number, true
		return false, err
	case hasSuffix(label, lines.DumpLastLabel):
		return true, nil
	case r.dump != nil && r.damage == nil:
		if err := r.dump.set(label, line[colon+1:]); err != nil && lines.Whole(line) {
			r.damage = fmt.Errorf("at line %d, %w", number, err)
		}
	}
	return false, nil
}

func (r *Reader) end(line []byte, number int) (Stats, error) {
	if r.dump == nil {
		return Stats{}, fmt.Errorf("line %d: %w: it ends here, but its first line is missing", number, ErrBadDump)
	}
	if !lines.Whole(line) {
		return Stats{}, r.abandon(errors.New("its last line has no newline, so it may be half-written; if it is whole, add one"))
	}
	if err := r.dump.check(); err != nil || r.damage != nil {
		return Stats{}, r.abandon(err)
	}
	stats := r.dump.Stats
	r.dump, r.skimming = nil, false
	return stats, nil
}

// abandon drops the current dump, and returns its first fault or else cause.
func (r *Reader) abandon(cause error) error {
	if r.damage != nil {
		cause = r.damage
	}
	r.dump, r.damage, r.skimming = nil, nil, false
	return fmt.Errorf("line %d: %w: %w", r.begun, ErrBadDump, cause)
}

func readJSON(in *lines.Stream) (Stats, error) {
	b := builder{Stats: Stats{Dumps: 1}}
	doc := lines.NewJSON(in)
	err := doc.Document(func(key string) error {
		var value json.RawMessage
		if err := doc.Decode(&value); err != nil {
			return err
		}
		if key == "__nfiles__" {
			n, err := parseCount(Key(key), value)
			b.Dumps = int(min(n, 1<<30))
			return err
		}
		return b.set([]byte(key), value)
	})
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return Stats{}, fmt.Errorf("%w: %w", ErrBadDump, err)
	}
	return b.Stats, nil
}
