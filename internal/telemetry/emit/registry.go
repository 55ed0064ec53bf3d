package emit

import (
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
)

// Sources holds every open recorder, buffer and tracer, whether or not a plugin is running.
var Sources collect.Set

// The running plugin's recorders, or nil.
var (
	Waits atomic.Pointer[WaitRecorder]
	JIT   atomic.Pointer[JITRecorder]
)
