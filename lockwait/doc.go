// Package lockwait provides mutexes that show who waited, for how long, and for whom.
//
// A program that is built with "otelstats go" needs none of this: there every [sync.Mutex] is measured.
// These types are for libraries, and for builds that cannot change.
//
// Change a field's type from [sync.Mutex] to [Mutex], or from [sync.RWMutex] to [RWMutex], and every wait
// for it is measured. A slow wait becomes a span in the caller's trace, linked to the span of the holder that
// took most of it. For that the lock must know the spans. Either the program wraps its provider with
// otelstats.WrapTracerProvider, or the code calls LockTraced in place of Lock.
//
// Nothing is measured until the program calls otelstats.Register or otelstats.Start. This package
// links only the OpenTelemetry API, so a library can use it without choosing an SDK for its users.
//
// An acquisition that does not wait reads no clock and allocates nothing, unless others are
// waiting. No span processor or exporter ever runs in a goroutine that locks or unlocks.
package lockwait
