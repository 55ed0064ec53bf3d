package metrics

import (
	"math/bits"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
)

// A Histogram counts non-negative integers in power-of-two buckets:
// Buckets[i] counts the values in (2^(i-1), 2^i]. The zero value is empty.
type Histogram struct {
	Zeros   uint64
	Buckets [64]uint64
	Sum     int64
}

// Record counts v. Negative values are ignored.
func (h *Histogram) Record(v int64) {
	switch {
	case v == 0:
		h.Zeros++
	case v > 0:
		h.Buckets[bits.Len64(uint64(v-1))]++
		h.Sum = Sum(h.Sum, v)
	}
}

// Count returns the number of values.
func (h *Histogram) Count() uint64 {
	n := h.Zeros
	for _, c := range h.Buckets {
		n += c
	}
	return n
}

// Since returns what was counted after the earlier state. It reports false
// if any count has decreased, which means that the source has restarted.
func (h *Histogram) Since(earlier *Histogram) (Histogram, bool) {
	d := Histogram{Zeros: h.Zeros - earlier.Zeros, Sum: h.Sum - earlier.Sum}
	ok := h.Zeros >= earlier.Zeros && h.Sum >= earlier.Sum
	for i, c := range h.Buckets {
		d.Buckets[i] = c - earlier.Buckets[i]
		ok = ok && c >= earlier.Buckets[i]
	}
	return d, ok
}

// Counted is a running total of trace sizes that were counted outside the SDK.
type Counted struct {
	Attrs attribute.Set
	Start time.Time
	Histogram
}

// CountedSources lists the sources of histograms that were counted outside the SDK.
// The zero value is empty, and safe for concurrent use.
type CountedSources struct {
	mu      sync.Mutex
	sources []func() []Counted
}

// Add adds a source permanently.
func (c *CountedSources) Add(source func() []Counted) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources = append(c.sources, source)
}

// Read returns the histograms of all sources.
func (c *CountedSources) Read() (all []Counted) {
	c.mu.Lock()
	sources := c.sources
	c.mu.Unlock()
	for _, source := range sources {
		all = append(all, source()...)
	}
	return all
}
