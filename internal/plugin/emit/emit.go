// Package emit maps compilations, sample buffers and allocations onto OpenTelemetry.
// Each has one mapping, whether it was measured in this process, in another, or read from a file.
package emit

import (
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// These are global, because recorders, buffers and tracers can be created before a plugin is, and outlive it.
var (
	// Sources holds every open recorder, buffer and tracer, whether or not a plugin is running.
	Sources metrics.Set
	// JIT is the running plugin's recorder, or nil.
	JIT atomic.Pointer[JITRecorder]
)
