// Package registry is where the signal packages and the plugin meet, so that neither imports the other.
package registry

import (
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/jit"
	"github.com/otelstatsgo/otelstats-go/internal/observe"
	"github.com/otelstatsgo/otelstats-go/internal/wait"
)

// Sources holds every open recorder, buffer and tracer, whether or not a plugin is running.
var Sources observe.Set

// The running plugin's recorders, or nil.
var (
	Waits atomic.Pointer[wait.Recorder]
	JIT   atomic.Pointer[jit.Recorder]
)
