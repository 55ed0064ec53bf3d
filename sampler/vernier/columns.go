package vernier

import (
	"fmt"
	"iter"
	"math"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// none is the index that stands for null.
const none = -1

// These limits keep a profile's memory to a small multiple of its text.
// A profile that Vernier has written reaches the limit on its size first.
const (
	maxThreads    = 1 << 17
	maxCategories = 1 << 8
	maxNames      = 1 << 20 // a thread's strings, and its frames
	maxRows       = 1 << 26 // of any other column
)

// A column is a long array. It is held in blocks, since one growing slice would need memory for a copy of itself.
type column[T any] struct {
	blocks [][]T
	length int
}

const blockSize = 1 << 12

func (c *column[T]) at(i int) T { return c.blocks[i/blockSize][i%blockSize] }

func (c *column[T]) all() iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		for i := range c.length {
			if !yield(i, c.at(i)) {
				return
			}
		}
	}
}

// UnmarshalJSONFrom reads an array of indexes, weights, times, strings, markers or categories.
func (c *column[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	var value T
	limit, read := maxRows, func() error { return json.UnmarshalDecode(d, &value) }
	// Numbers and strings are read as tokens, which is several times faster than reflection.
	switch v := any(&value).(type) {
	case *int32:
		read = func() error { return readIndex(d, v) }
	case *int64:
		read = func() error { return readToken(d, '0', jsontext.Token.Int, v) }
	case *float64:
		read = func() error { return readToken(d, '0', jsontext.Token.Float, v) }
	case *string:
		limit, read = maxNames, func() error { return readToken(d, '"', tokenString, v) }
	case *category:
		limit = maxCategories
	}
	*c = column[T]{}
	return lines.Elements(d, limit, func() error {
		if c.length%blockSize == 0 {
			c.blocks = append(c.blocks, make([]T, 0, min(c.length, blockSize)))
		}
		var zero T
		value = zero
		err := read()
		last := &c.blocks[len(c.blocks)-1]
		*last, c.length = append(*last, value), c.length+1
		return err
	})
}

// indexes is a column of indexes into another, with none for null.
type indexes = column[int32]

// latest is the largest of an array of times.
type latest float64

func (l *latest) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	return lines.Elements(d, maxRows, func() error {
		var ms float64
		err := readToken(d, '0', jsontext.Token.Float, &ms)
		*l = max(*l, latest(ms))
		return err
	})
}

func readIndex(d *jsontext.Decoder, into *int32) error {
	n := int64(none)
	err := readToken(d, '0', jsontext.Token.Int, &n)
	if n < math.MinInt32 || n > math.MaxInt32 {
		return fmt.Errorf("%d is out of range", n)
	}
	*into = int32(n)
	return err
}

func tokenString(t jsontext.Token) (string, error) { return t.String(), nil }

// readToken parses a token of the given kind. For null, it leaves into unchanged.
func readToken[T any](d *jsontext.Decoder, want jsontext.Kind, parse func(jsontext.Token) (T, error), into *T) error {
	t, err := d.ReadToken()
	switch {
	case err != nil, t.Kind() == 'n':
		return err
	case t.Kind() != want:
		return fmt.Errorf("want a %v, found %.40q", want, t.String())
	}
	*into, err = parse(t)
	return err
}
