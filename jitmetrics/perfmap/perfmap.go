// Package perfmap reads the perf-PID.map files in which JITs list their code for Linux's perf.
//
// A map lists what was compiled, never what was freed, and its ranges can overlap.
// So it gives sizes of compiled units, not memory in use.
package perfmap

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// ErrMalformed is wrapped by the error for a line that is not a valid entry. Reading can continue after it.
var ErrMalformed = errors.New("not a perf map entry")

// An Entry is one piece of compiled code.
type Entry struct {
	Address uint64
	Size    int64
	Name    string // as written: it may be invalid UTF-8
}

// A Reader reads entries one by one. The input may be gzipped or UTF-16, and its lines may end in CRLF.
type Reader struct {
	in      *lines.Reader
	grammar grammar
}

// NewReader returns a Reader that reads r.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: lines.Decode(r)}
}

// Next returns the next entry, or [io.EOF] after the last.
func (r *Reader) Next() (Entry, error) { return lines.NextItem(r.in, &r.grammar) }

// minAddress is below any code. It distinguishes a line of a regular expression, such as "a b", from an entry.
const minAddress = 1 << 16

type grammar struct {
	// inPattern is set if the last entry was a regular expression, whose newlines Node does not escape.
	inPattern bool
}

// Claims accepts every line that is not blank, since a map holds nothing but entries.
func (*grammar) Claims(line []byte) bool {
	return len(bytes.TrimSpace(line)) > 0
}

func (g *grammar) Parse(in *lines.Reader, raw []byte) (Entry, error) {
	number := in.Line()
	in.Skip()
	line := bytes.TrimSpace(raw)
	address, rest, hasAddress := cutHex(line, 64)
	size, name, hasSize := cutHex(rest, 63)
	isOther := !hasAddress || !hasSize || address < minAddress
	if g.inPattern && isOther {
		return Entry{}, lines.ErrNoItem
	}
	g.inPattern = bytes.HasPrefix(name, []byte("RegExp"))
	// Some entries have no name. In a last line, that may mean that the size is truncated.
	isTruncated := len(name) == 0 && !lines.Whole(raw)
	if !hasAddress || !hasSize || isTruncated {
		return Entry{}, fmt.Errorf("line %d: %w: want a hex address, a hex size and a name, found %.40q",
			number, ErrMalformed, line)
	}
	if !lines.Whole(raw) && bytes.Contains(name, []byte("\r")) {
		return Entry{}, fmt.Errorf("line %d: %w: the lines end in CR alone; convert them to LF or CRLF",
			number, ErrMalformed)
	}
	return Entry{address, int64(size), string(name)}, nil
}

// cutHex cuts a number of at most the given bits from the start of s, up to a space.
// It makes one pass, since cutting the field for strconv was a quarter of the time of reading a map.
func cutHex(s []byte, bits int) (n uint64, rest []byte, ok bool) {
	if len(s) > 2 && s[0] == '0' && (s[1] == 'x' || s[1] == 'X') {
		s = s[2:]
	}
	ok = len(s) > 0 && s[0] != ' '
	for ; len(s) > 0 && s[0] != ' '; s = s[1:] {
		digit := hexDigit(s[0])
		ok = ok && digit < 16 && n>>(bits-4) == 0
		n = n<<4 | uint64(digit)
	}
	return n, bytes.TrimLeft(s, " "), ok
}

// hexDigit returns the value of a digit, or 16 if c is not one.
func hexDigit(c byte) byte {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return c - '0'
	case 'a' <= lower && lower <= 'f':
		return lower - 'a' + 10
	}
	return 16
}
