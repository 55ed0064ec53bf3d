// Package schema defines every metric, span and attribute once.
// The names, kinds and units here are public API; docs/signals.md is generated from them.
package schema

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

// The instrumentation scopes.
const (
	Scope         = version.Module + "/otelstats"
	ProducerScope = Scope + "/producer"
)

// A Kind is a kind of OpenTelemetry instrument.
type Kind string

// The kinds in use.
const (
	Counter       Kind = "counter"
	UpDownCounter Kind = "up-down counter"
	Gauge         Kind = "gauge"
	Histogram     Kind = "histogram"
)

// A Number is the type of a metric's values.
type Number string

// The types of number.
const (
	Int   Number = "int"
	Float Number = "double"
)

// A Metric describes one instrument.
type Metric struct {
	Name        string
	Kind        Kind
	Number      Number
	Unit        string
	Description string
	Attributes  []attribute.Key
}

// Metrics lists every metric, in the order of the reference page.
var Metrics []*Metric

func define(name string, kind Kind, number Number, unit, description string, attrs ...attribute.Key) *Metric {
	m := &Metric{name, kind, number, unit, description, attrs}
	Metrics = append(Metrics, m)
	return m
}

var allocSite = []attribute.Key{AllocSource, AllocTracer, Function, File, Line}

// The metrics.
var (
	JITAllocated = define("jit.memory.allocated", Counter, Int,
		"By", "Memory that the JIT has allocated. The types sum to the source's total.",
		JITName, JITSource, MemoryType, PID)
	JITFreed = define("jit.memory.freed", Counter, Int,
		"By", "Memory that the JIT has released.",
		JITName, JITSource)
	JITUsage = define("jit.memory.usage", UpDownCounter, Int,
		"By", "Memory that the JIT holds now. Only live sources report it. A monitored process that has ended gives a "+
			"last 0. The types and states sum to the source's total.",
		JITName, JITSource, MemoryType, TraceState, PID)
	JITCommitted = define("jit.memory.committed", UpDownCounter, Int,
		"By", "Executable memory by the process's mappings, whichever JIT has mapped it.",
		JITName, JITSource, PID)
	JITLimit = define("jit.memory.limit", UpDownCounter, Int,
		"By", "Capacity of the JIT's code cache. It is absent if the JIT cannot fill that capacity.",
		JITName, JITSource, PID)
	JITEnabled = define("jit.enabled", Gauge, Int, "{state}",
		"1 if the JIT is enabled and 0 if not, where that can be read exactly.",
		JITName, JITSource, PID)
	JITFull = define("jit.full", Gauge, Int, "{state}",
		"1 if a JVM has stopped compiling because its code cache is full, and 0 if not.",
		JITName, JITSource, PID)
	JITProcesses = define("jit.process.count", UpDownCounter, Int, "{process}",
		"The monitored processes of a service that have a JIT, on or off. It falls to 0 when the service ends.",
		JITName)
	TraceCount = define("jit.trace.count", UpDownCounter, Int, "{trace}",
		"The JIT traces that are in memory now.",
		JITName, JITSource, TraceState, PID)
	TraceSize = define("jit.trace.size", Histogram, Float,
		"By", "Size of each compiled trace, function or block.",
		JITName, JITSource, PID)
	Compilations = define("jit.compilations", Counter, Int, "{compilation}",
		"Compilations that succeeded, timed or not.",
		JITName, JITSource, Recompile, PID)
	CompileFailures = define("jit.compile.failures", Counter, Int, "{compilation}",
		"Compilations that the runtime itself counts as failed.",
		JITName, JITSource, PID)
	Invalidations = define("jit.invalidations", Counter, Int, "{invalidation}",
		"Compiled blocks that were invalidated because an assumption no longer held.",
		JITName, JITSource, PID)
	CompileDuration = define("jit.compile.duration", Histogram, Float, "s",
		"Duration of each compilation, with its lock wait and nested compilations.",
		JITName, JITSource, Recompile, Nesting, ErrorType, PID)
	CompileTime = define("jit.compile.time", Counter, Float, "s",
		"Total compile time, summed over threads, as the runtime or a recorder has measured it.",
		JITName, JITSource, PID)
	CompileActive = define("jit.compile.active", UpDownCounter, Int, "{compilation}",
		"Compilations in flight.",
		JITName, JITSource)

	WaitDuration = define("lock.wait.duration", Histogram, Float, "s",
		"Duration of each acquisition that had to wait, and of each wait that gave up.",
		LockName, LockKind, LockMode, Acquired, PID)
	Waiters = define("lock.waiter.count", UpDownCounter, Int, "{waiter}",
		"Goroutines waiting now.",
		LockName, LockKind)
	OldestWait = define("lock.wait.oldest", Gauge, Float, "s",
		"Age of the oldest wait in progress.",
		LockName, LockKind)
	HolderWaitTime = define("lock.holder.wait.time", Counter, Float, "s",
		"Wait time by the caller that held the lock meanwhile, whatever the sampling.",
		LockName, LockKind, Function)
	SampledWaitTime = define("lock.sampled.wait.time", Counter, Float, "s",
		"An estimate, by sampling, of the time that the threads of another process waited for its runtime's lock. "+
			"The code is the holder's first application frame, where that is known.",
		LockName, Function, File, Line, HolderFunc, PID)
	SiteWaitTime = define("lock.site.wait.time", Counter, Float, "s",
		"Wait time by unlocking site, from Go's mutex profile: every lock, in any build.",
		Function, File, Line)
	ProcessWaitTime = define("lock.process.wait.time", Counter, Float, "s",
		"Go's estimate of the time spent waiting for locks. It samples one wait in eight.")

	RequestTime = define("goroutine.request.time", Counter, Float, "s",
		"Where the time of sampled local root spans went. Requests that are not sampled are not counted.",
		RequestName, GoroutineState)

	BufferLimit = define("sampler.buffer.limit", UpDownCounter, Int,
		"By", "Capacity of the sample buffers of all threads.",
		SamplerName, PID)
	BufferUsage = define("sampler.buffer.usage", UpDownCounter, Int,
		"By", "Space taken by samples that are not yet drained.",
		SamplerName, PID)
	BufferUtilization = define("sampler.buffer.utilization", Gauge, Float,
		"1", "Used part of the fullest thread's buffer.",
		SamplerName, PID)
	BufferPeakUtilization = define("sampler.buffer.peak_utilization", Gauge, Float,
		"1", "Highest utilization in about the last two minutes.",
		SamplerName)
	BuffersFull = define("sampler.buffer.full", UpDownCounter, Int, "{buffer}",
		"Buffers that are full, and drop new samples.",
		SamplerName, PID)
	Samples = define("sampler.samples", Counter, Int, "{sample}",
		"Samples written to a sample buffer, by outcome.",
		SamplerName, Outcome, PID)

	SiteAllocated = define("alloc.site.allocated", Counter, Int,
		"By", "Memory allocated, by first application frame.",
		allocSite...)
	SiteAllocations = define("alloc.site.allocations", Counter, Int, "{object}",
		"Objects allocated, by first application frame.",
		allocSite...)
	SiteRetained = define("alloc.site.retained", UpDownCounter, Int,
		"By", "Memory still alive, for the current top sites.",
		allocSite...)
	SiteObjects = define("alloc.site.object.count", UpDownCounter, Int, "{object}",
		"Objects still alive, for the current top sites.",
		allocSite...)

	Hooked = define("otelstats.hooked", Gauge, Int, "{state}",
		"1 if this Go program was built with compile-time instrumentation, and 0 if not.")
	StartTime = define("otelstats.start.time", Gauge, Float, "s",
		"When the plugin or `otelstats run` began to export to this pipeline, in Unix time.")
	Errors = define("otelstats.errors", Counter, Int, "{error}",
		"Input that could not be read, exports that failed, and objects that a full allocation tracer dropped.",
		Source, ErrorType, AllocTracer)
	SpansDropped = define("otelstats.spans.dropped", Counter, Int, "{span}",
		"Spans that were due but not delivered.",
		Source, ErrorType)
)

// boundaries holds, by unit, the buckets for pipelines without exponential histograms.
var boundaries = map[string][]float64{
	"s": {1e-6, 1e-5, 1e-4, 5e-4, 1e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60},
	"By": {
		16, 64, 256, 1 << 10, 1 << 12, 1 << 13, 1 << 14, 1 << 15, 1 << 16, 1 << 17, 1 << 18, 1 << 20, 1 << 22, 1 << 24,
	},
}

// Boundaries returns the explicit buckets of a histogram. The caller must not change them.
func (m *Metric) Boundaries() []float64 { return boundaries[m.Unit] }

// NewHistogram creates the instrument for m. Errors go to [otel.Handle]; the result is always usable.
func (m *Metric) NewHistogram(meter metric.Meter) metric.Float64Histogram {
	h, err := meter.Float64Histogram(m.Name, metric.WithUnit(m.Unit), metric.WithDescription(m.Description),
		metric.WithExplicitBucketBoundaries(m.Boundaries()...))
	if err != nil {
		otel.Handle(err)
	}
	if h == nil {
		return discard{}
	}
	return h
}

// discard stands in for package noop, which a program that gets the injected engine may not have.
type discard struct{ metric.Float64Histogram }

func (discard) Record(context.Context, float64, ...metric.RecordOption) {}
func (discard) Enabled(context.Context) bool                            { return false }
