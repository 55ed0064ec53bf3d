package metrics

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"go.opentelemetry.io/otel/attribute"
)

const maxColumns = 11

// A columnSet has a bit for each column of a table.
type columnSet uint16

func (s columnSet) all(yield func(column int) bool) {
	for s != 0 && yield(bits.TrailingZeros16(uint16(s))) {
		s &= s - 1
	}
}

// A Row holds what a source reports under one key of a [Table]. A column that is not set has no point.
type Row struct {
	// Size ranks the row against the others of its table.
	Size int64

	key    *Key
	table  *Table // the key's
	known  columnSet
	values [maxColumns]int64 // for a floating-point metric, the bits of a float64
}

// Int sets a column of an integer metric.
func (r *Row) Int(column int, v int64) {
	r.values[column] = v
	r.known |= 1 << column
}

// Float sets a column of a floating-point metric. The value must not be negative.
func (r *Row) Float(column int, v float64) { r.Int(column, int64(math.Float64bits(math.Abs(v)))) }

func (r *Row) float(column int) float64 { return math.Float64frombits(uint64(r.values[column])) }

// add adds some columns of another row, by the rules of [Points].
func (r *Row) add(other *Row, columns columnSet) {
	t := r.table
	columns &= other.known
	for column := range (columns &^ (t.gauges | t.floats)).all {
		r.values[column] = Sum(r.values[column], other.values[column])
	}
	for column := range (columns & t.floats &^ t.gauges).all {
		r.Float(column, r.float(column)+other.float(column))
	}
	for column := range (columns & t.gauges).all { // Non-negative floats are ordered as their bits are.
		r.values[column] = max(r.values[column], other.values[column])
	}
	r.known |= columns
}

// A ranking orders keys by size, and sums the sizes of equal keys. The zero value is empty.
type ranking struct {
	entries []ranked
	index   map[attribute.Distinct]int // into entries; once those are sorted, only its keys are valid
}

type ranked struct {
	size, serial int64
	key          *Key // the oldest of the equal keys
	row          *Row
}

// add adds size to the entry of a key, and returns that.
func (r *ranking) add(k *Key, size int64) *ranked {
	i, ok := r.index[k.id]
	if !ok {
		if r.index == nil {
			r.index = make(map[attribute.Distinct]int)
		}
		i = len(r.entries)
		r.index[k.id] = i
		r.entries = append(r.entries, ranked{serial: k.serial, key: k})
	}
	e := &r.entries[i]
	e.size = Sum(e.size, size)
	if k.serial < e.serial {
		e.serial, e.key = k.serial, k
	}
	return e
}

func byRank(a, b ranked) int {
	if a.size != b.size {
		return cmp.Compare(b.size, a.size)
	}
	return cmp.Compare(a.serial, b.serial)
}

// largestFirst returns the entries with the n largest first, in order. The others follow in no order.
func (r *ranking) largestFirst(n int) []ranked {
	entries := r.entries
	// Quickselect narrows the range that holds the n-th entry. Its rounds are bounded, and the sort does the rest.
	low, high := 0, len(entries)
	for round := 0; round < 32 && high > n+n/8 && low < n; round++ {
		middle, last := low+(high-low)/2, high-1
		entries[middle], entries[last] = entries[last], entries[middle]
		split := low
		for i := low; i < last; i++ {
			if byRank(entries[i], entries[last]) < 0 {
				entries[i], entries[split] = entries[split], entries[i]
				split++
			}
		}
		entries[split], entries[last] = entries[last], entries[split]
		if split < n {
			low = split + 1
		} else {
			high = split
		}
	}
	if low >= n {
		high = low
	}
	slices.SortFunc(entries[:high], byRank)
	return entries
}

func (r *ranking) reset() {
	r.entries = emptied(r.entries)
	clear(r.index)
}

// rowSums holds a row for each distinct key. The zero value is empty.
type rowSums struct {
	rows  []Row
	index map[attribute.Distinct]int // into rows
	last  int                        // the latest result, since most keys past a limit lead to one row
}

// of returns the row of a key. It is valid until the next call.
func (s *rowSums) of(k *Key) *Row {
	if s.last < len(s.rows) && s.rows[s.last].key == k {
		return &s.rows[s.last]
	}
	i, ok := s.index[k.id]
	if !ok {
		if s.index == nil {
			s.index = make(map[attribute.Distinct]int)
		}
		i = len(s.rows)
		s.index[k.id] = i
		s.rows = append(s.rows, Row{key: k, table: k.table})
	}
	s.last = i
	return &s.rows[i]
}

func (s *rowSums) reset() {
	s.rows = emptied(s.rows)
	clear(s.index)
}
