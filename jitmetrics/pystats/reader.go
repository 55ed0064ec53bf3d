package pystats

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/sniff"
)

// ErrBadDump is wrapped by the error for a dump that is truncated, half-written or garbled.
// Nothing of such a dump is returned, and reading can continue after it.
var ErrBadDump = errors.New("dump not counted")

// A Reader reads dumps one by one. The input may be gzipped or UTF-16, and its lines may end
// in CRLF or begin with a log's timestamp.
type Reader struct {
	in *lines.Reader
	// detected is set once the input is known to be either text or a JSON summary.
	detected, isSummary bool
}

// NewReader returns a Reader that reads r.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: lines.Decode(r)}
}

// Next returns the next dump, or [io.EOF] after the last. A JSON summary is returned as one sum of dumps.
func (r *Reader) Next() (Stats, error) {
	if r.isSummary {
		return Stats{}, io.EOF
	}
	if !r.detected && !r.in.Shared {
		err := r.in.Sniff(func(head []byte, final bool) bool {
			match := sniff.PystatsSummary(head, final)
			r.detected, r.isSummary = match != sniff.Undecided, match == sniff.Yes
			return r.detected
		})
		if err != nil {
			return Stats{}, err
		}
		if r.isSummary {
			return readSummary(r.in)
		}
	}
	return lines.NextItem(r.in, grammar{})
}

// readSummary reads the JSON that summarize_stats.py writes.
func readSummary(in *lines.Reader) (Stats, error) {
	b := builder{Stats: Stats{Dumps: 1}}
	err := lines.UnmarshalJSON(in, &b)
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return Stats{}, fmt.Errorf("%w: %w", ErrBadDump, err)
	}
	return b.Stats, nil
}

// UnmarshalJSONFrom reads the object's members one by one, since there may be any number of unknown ones.
func (b *builder) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return errors.New("the JSON is not an object")
	}
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != '}' {
		err = b.readMember(d)
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

func (b *builder) readMember(d *jsontext.Decoder) error {
	name, err := d.ReadToken()
	if err != nil {
		return err
	}
	key := name.String()
	value, err := d.ReadValue()
	switch {
	case err != nil:
		return err
	case key != "__nfiles__":
		return b.set([]byte(key), value)
	}
	n, err := parseCount(Key(key), value)
	b.Dumps = int(min(n, 1<<30))
	return err
}
