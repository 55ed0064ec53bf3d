// Package sampler gives profilers and VMs per-thread sample buffers that report their own health,
// and traces single objects back to where they were allocated.
//
// A [Buffer] takes samples without a lock and is drained into a [Profile] while its writers run.
// [Observe] reports a buffer that lives elsewhere. A [Tracer] remembers where objects came from,
// and [Retained] uses one to find what a function leaks.
//
// All of it works whether or not the program has called otelstats.Register, and links no OpenTelemetry SDK.
package sampler
