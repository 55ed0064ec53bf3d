// Package perfmap reads the perf-PID.map files in which JITs list their code for Linux's perf.
//
// A map tells what was compiled, never what was freed, and its ranges can overlap.
// So it gives sizes of compiled units, not memory in use.
package perfmap

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
)

// ErrMalformed is wrapped by the error for a line that is no entry. Reading can go on after it.
var ErrMalformed = errors.New("not a perf map entry")

// An Entry is one piece of compiled code.
type Entry struct {
	Address uint64
	Size    int64
	Name    string // as written: it may be invalid UTF-8
}

// A Reader reads entries one by one. The input may be gzipped or UTF-16, and its lines may end in CRLF.
type Reader struct {
	in *lines.Stream
}

// NewReader returns a Reader that reads r.
func NewReader(r io.Reader) *Reader { return &Reader{lines.NewStream(r)} }

// Next returns the next entry, or [io.EOF] after the last.
func (r *Reader) Next() (Entry, error) {
	for {
		number := r.in.Line()
		raw, err := r.in.Peek(0)
		if err != nil {
			return Entry{}, err
		} else if r.in.Yields(raw, lines.PerfMap) {
			return Entry{}, lines.ErrOtherFormat
		}
		r.in.Skip(raw)
		line := bytes.TrimSpace(raw)
		if len(line) == 0 {
			continue
		}
		address, rest, err1 := cutHex(line, 64)
		size, name, err2 := cutHex(rest, 63)
		// Some entries have no name. In a last line, that may mean that the size is cut.
		if err1 != nil || err2 != nil || len(name) == 0 && !lines.Whole(raw) {
			return Entry{}, fmt.Errorf("line %d: %w: want a hex address, a hex size and a name, found %.40q", number, ErrMalformed, line)
		}
		return Entry{address, int64(size), string(name)}, nil
	}
}

func cutHex(s []byte, bits int) (n uint64, rest []byte, err error) {
	field, rest, _ := bytes.Cut(s, []byte(" "))
	if len(field) > 2 && field[0] == '0' && (field[1] == 'x' || field[1] == 'X') {
		field = field[2:]
	}
	n, err = strconv.ParseUint(string(field), 16, bits)
	return n, bytes.TrimLeft(rest, " "), err
}
