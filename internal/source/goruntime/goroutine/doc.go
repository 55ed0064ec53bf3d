// Package goroutine tells which span the calling goroutine works under, and what its stack is.
//
// Go has no goroutine-local storage, but it has profiler labels, and a new goroutine inherits those of
// its creator. So starting a span sets one label, whose value is a key into a table of open spans.
// Ending the span removes it from that table. A goroutine that outlives the span keeps only the key.
//
// [Current] and [Stack.Capture] are called from inside sync.Mutex. They take no lock and never yield.
package goroutine
