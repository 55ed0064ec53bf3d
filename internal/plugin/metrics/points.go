// Package metrics gathers the values that are read at collection time rather than recorded as they happen,
// applies cardinality limits, and counts internal errors and dropped spans.
package metrics

import (
	"iter"
	"math"
	"math/bits"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A Point is the value of one series. The metric's number type determines whether Int or Float holds it.
type Point struct {
	Metric *schema.Metric
	Attrs  attribute.Set
	Int    int64
	Float  float64

	prepared *prepared // has Attrs as options, or is nil
}

type series struct {
	metric *schema.Metric
	attrs  attribute.Distinct
}

// Points holds one value for each series. Values given for the same series are summed,
// except for gauges, which keep the highest. The zero value is empty.
type Points struct {
	points []Point
	index  map[series]int // into points
	rows   []Row          // not yet limited by their tables
}

// Row adds an empty row, which the caller fills before it uses ps again.
// The limits of the key's table apply to all the rows that have been added when the points are first read.
func (ps *Points) Row(k *Key) *Row {
	ps.rows = append(ps.rows, Row{key: k, table: k.table})
	return &ps.rows[len(ps.rows)-1]
}

// limitRows turns the rows into points.
func (ps *Points) limitRows() {
	var limited []*Table
	for i := range ps.rows {
		if t := ps.rows[i].table; !slices.Contains(limited, t) {
			limited = append(limited, t)
			t.limit(ps, ps.rows[i:])
		}
	}
	ps.rows = emptied(ps.rows)
}

// reset empties ps, and keeps its memory for the next collection.
func (ps *Points) reset() {
	ps.points, ps.rows = emptied(ps.points), emptied(ps.rows)
	clear(ps.index)
}

// emptied returns an empty slice that reuses the memory of s, and keeps none of its elements alive.
func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// at returns the stored point of p's series. If there is none, it stores one with no value.
func (ps *Points) at(p *Point) (stored *Point, isNew bool) {
	key := series{p.Metric, p.Attrs.Equivalent()}
	i, ok := ps.index[key]
	if !ok {
		if ps.index == nil {
			ps.index = make(map[series]int)
		}
		i = len(ps.points)
		ps.index[key] = i
		ps.points = append(ps.points, Point{Metric: p.Metric, Attrs: p.Attrs, prepared: p.prepared})
	}
	return &ps.points[i], !ok
}

// Int adds an integer value.
func (ps *Points) Int(m *schema.Metric, v int64, attrs ...attribute.KeyValue) {
	ps.add(Point{Metric: m, Attrs: NewAttrs(attrs), Int: v, Float: float64(v)})
}

// Float adds a floating-point value. An integer metric truncates it.
func (ps *Points) Float(m *schema.Metric, v float64, attrs ...attribute.KeyValue) {
	ps.add(Point{Metric: m, Attrs: NewAttrs(attrs), Int: int64(v), Float: v})
}

// Merge adds all of other's values.
func (ps *Points) Merge(other *Points) {
	for _, p := range other.points {
		ps.add(p)
	}
	ps.rows = append(ps.rows, other.rows...)
}

// Has reports whether a metric has any value.
func (ps *Points) Has(m *schema.Metric) bool {
	for p := range ps.All() {
		if p.Metric == m {
			return true
		}
	}
	return false
}

// All yields the points in no particular order.
func (ps *Points) All() iter.Seq[Point] {
	return func(yield func(Point) bool) {
		ps.limitRows()
		for _, p := range ps.points {
			if !yield(p) {
				return
			}
		}
	}
}

// Raise sets a series to the value of p, if that is higher. It returns the increase.
func (ps *Points) Raise(p Point) (rise Point) {
	stored, _ := ps.at(&p)
	old := *stored
	stored.Int, stored.Float = max(p.Int, old.Int), max(p.Float, old.Float)
	p.Int, p.Float = stored.Int-old.Int, stored.Float-old.Float
	return p
}

func (ps *Points) add(p Point) {
	switch stored, isNew := ps.at(&p); {
	case isNew:
		stored.Int, stored.Float = p.Int, p.Float
	case p.Metric.Kind == schema.Gauge:
		stored.Int, stored.Float = max(p.Int, stored.Int), max(p.Float, stored.Float)
	default:
		stored.Int, stored.Float = Sum(p.Int, stored.Int), p.Float+stored.Float
	}
}

// NewAttrs is [attribute.NewSet] for a slice that is shared: it does not sort its argument.
func NewAttrs(attrs []attribute.KeyValue) attribute.Set {
	return attribute.NewSet(With(attrs)...)
}

// With returns a new slice of attrs followed by more.
func With(attrs []attribute.KeyValue, more ...attribute.KeyValue) []attribute.KeyValue {
	return slices.Concat(attrs, more)
}

// Sum adds two counts. It saturates instead of wrapping around.
func Sum(a, b int64) int64 {
	if b > 0 && a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

// A Balance is a sum of amounts that come and go. It has 128 bits, so it is exact again once the amounts that took it
// past the largest int64 have gone. No more may be taken away than was added. The zero value is zero.
type Balance struct{ high, low uint64 }

// Add adds n, which may be negative.
func (b *Balance) Add(n int64) {
	var carry uint64
	b.low, carry = bits.Add64(b.low, uint64(n), 0)
	b.high += uint64(n>>63) + carry
}

// Value returns the sum, or the largest int64 if it is larger than that.
func (b Balance) Value() int64 {
	if b.high != 0 || b.low > math.MaxInt64 {
		return math.MaxInt64
	}
	return int64(b.low)
}

// A Rising turns a count that may restart from zero into a monotonic one.
type Rising struct {
	last, total int64
	known       bool
}

// Next takes the current count, which is negative if unknown, and returns the total over all restarts.
// That is unknown only until the first count is known.
func (r *Rising) Next(v int64) (total int64, known bool) {
	if v < 0 {
		return r.total, r.known
	}
	r.known = true
	if v < r.last {
		r.last = 0
	}
	r.total, r.last = Sum(r.total, v-r.last), v
	return r.total, true
}
