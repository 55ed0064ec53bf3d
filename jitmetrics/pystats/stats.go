// Package pystats reads the JIT statistics that a CPython built with --enable-pystats writes.
//
// It reads text dumps, logs with dumps among other output, and the JSON of
// summarize_stats.py --json-output. To export them, pass their paths to otelstats.WithFiles.
package pystats

import "math"

// A Key is the label of a statistic in a dump.
type Key string

// The keys of [Stats.Counters]. The first six are bytes. Total is the sum of the next four and, from
// CPython 3.15, of parts that have no counter. Freed can exceed it, if counting began after compiling.
const (
	Total      Key = "JIT total memory size"
	Code       Key = "JIT code size"
	Trampoline Key = "JIT trampoline size"
	Data       Key = "JIT data size"
	Padding    Key = "JIT padding size"
	Freed      Key = "JIT freed memory size"

	OptimizationAttempts Key = "Optimization attempts"
	TracesCreated        Key = "Optimization traces created"
	TracesExecuted       Key = "Optimization traces executed"
	ExecutorsInvalidated Key = "Executors invalidated"
)

// The keys of [Stats.Histograms]. TraceSize counts bytes, the others micro-operations.
const (
	TraceSize            Key = "Trace total memory size"
	TraceLength          Key = "Trace length"
	OptimizedTraceLength Key = "Optimized trace length"
	TraceRunLength       Key = "Trace run length"
)

var (
	counterKeys = []Key{
		Total, Code, Trampoline, Data, Padding, Freed,
		OptimizationAttempts, TracesCreated, TracesExecuted, ExecutorsInvalidated,
	}
	histogramKeys = []Key{TraceSize, TraceLength, OptimizedTraceLength, TraceRunLength}
)

// A Histogram holds, at index i, the number of values above 2^(i-1) and up to 2^i.
// The first bucket also holds 0, and the last has no upper limit.
type Histogram [32]int64

// Count returns the number of values. A nil Histogram, as from a dump that lacks it, has none.
func (h *Histogram) Count() (n int64) {
	if h == nil {
		return 0
	}
	for _, c := range h {
		n = sum(n, c)
	}
	return n
}

// Stats are the statistics of one dump, or the sum of several. CPython resets its counters at each dump,
// so a process's totals are the sum of its dumps. The zero value is the sum of none.
//
// A statistic that the build does not print has no entry: a dump from before 3.14 has no Total,
// while one with the JIT switched off has a Total of zero.
type Stats struct {
	Dumps      int
	Counters   map[Key]int64
	Histograms map[Key]*Histogram
}

// Add adds other to s. Sums saturate at the largest int64.
func (s *Stats) Add(other Stats) {
	s.Dumps += other.Dumps
	for key, n := range other.Counters {
		s.setCounter(key, sum(s.Counters[key], n))
	}
	for key, h := range other.Histograms {
		total := s.histogram(key)
		for i, n := range h {
			total[i] = sum(total[i], n)
		}
	}
}

// Other returns the bytes of Total that no part accounts for.
func (s Stats) Other() int64 {
	return max(s.Counters[Total]-s.parts(), 0)
}

func (s Stats) parts() int64 {
	c := s.Counters
	return sum(sum(c[Code], c[Trampoline]), sum(c[Data], c[Padding]))
}

func (s *Stats) setCounter(key Key, n int64) {
	if s.Counters == nil {
		s.Counters = make(map[Key]int64, len(counterKeys))
	}
	s.Counters[key] = n
}

func (s *Stats) histogram(key Key) *Histogram {
	if s.Histograms == nil {
		s.Histograms = make(map[Key]*Histogram)
	}
	if s.Histograms[key] == nil {
		s.Histograms[key] = new(Histogram)
	}
	return s.Histograms[key]
}

func sum(a, b int64) int64 {
	if b > 0 && a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}
