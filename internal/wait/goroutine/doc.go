// Package goroutine tells which span the calling goroutine works under.
//
// Go has no goroutine-local storage. It has profiler labels, and a new goroutine inherits those of
// its creator, so one label points at the span. A goroutine that outlives its span keeps
// only a small [Span], which does not refer to the real one.
//
// [Current] is called from inside sync.Mutex. It takes no lock and never yields.
package goroutine
