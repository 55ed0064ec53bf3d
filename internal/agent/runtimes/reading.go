package runtimes

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A Value is the value of one series. The metrics and the report both derive from values.
type Value struct {
	Metric *schema.Metric
	Attrs  []attribute.KeyValue // besides those of the process and the source
	Value  float64
}

// A Reading is the state of a runtime at one time. It is not changed once it has been returned.
type Reading struct {
	// Committed is the size in bytes of the JIT's mappings.
	Committed int64
	// Source is the jit.source of Values and Seen.
	Source string
	Values []Value
	// Seen is nil unless the reader can list each piece of compiled code.
	Seen *Seen
	// Product and Version, if not empty, replace those that the [Runtime] gives.
	Product, Version string

	// Problem explains why values are missing, and what would help.
	Problem error
	// Hint is the advice for a process that shows no JIT memory.
	Hint string
	// IsStale means that the process changed while it was read. The caller should reread its mappings and retry.
	IsStale bool
}

// Seen sums the pieces of code that a reader has found. It misses code that lived only between two reads.
type Seen struct {
	Since time.Time
	// Sizes is in bytes, and Lengths in the runtime's own instructions.
	Sizes, Lengths metrics.Histogram
	// Bytes is by jit.memory.type.
	Bytes map[string]int64
	// Functions holds the current bytes of the largest functions.
	Functions map[string]int64
}

// Add adds a value.
func (r *Reading) Add(m *schema.Metric, value float64, attrs ...attribute.KeyValue) {
	r.Values = append(r.Values, Value{m, attrs, value})
}

// AddState adds a value that is 1 or 0.
func (r *Reading) AddState(m *schema.Metric, state bool) {
	r.Add(m, map[bool]float64{true: 1}[state])
}

// Sum returns the sum of a metric's values, and whether it has any.
func (r *Reading) Sum(m *schema.Metric) (sum float64, found bool) {
	for _, v := range r.Values {
		if v.Metric == m {
			sum, found = sum+v.Value, true
		}
	}
	return sum, found
}
