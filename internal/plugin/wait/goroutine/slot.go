package goroutine

import (
	"unsafe"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// An instrumented build adds a field for the span to each goroutine. The runtime
// knows none of our types, so the field is an [unsafe.Pointer].
var patched, hasField = hook.PatchedRuntime(), hook.Present()

// Supported reports whether goroutines can have spans. It must be called before [Span.Enter].
func Supported() bool { return hasField || labelsWork() }

// load returns the span that the calling goroutine was last given, which may have ended.
func load() *Span {
	if hasField {
		if given := patched.Span(); !isLent(given) {
			return (*Span)(given)
		}
		return nil
	}
	return loadLabel()
}

// store gives the calling goroutine a span, or none.
func store(s *Span) {
	if hasField {
		patched.SetSpan(unsafe.Pointer(s))
	} else {
		storeLabel(s)
	}
}

// id returns a number that no other goroutine has.
func id() uint64 {
	if hasField {
		return patched.GoroutineID()
	}
	return idByShape()
}

// AsOwn calls f with the goroutine marked as one of otelstats' own. The goroutines that f starts keep
// the mark for life. Their waits are not measured, since reporting them could cause further waits.
func AsOwn(f func()) {
	switch {
	case !Supported():
		f()
	case hasField:
		defer patched.SetSpan(patched.Span())
		store(own)
		f()
	default:
		withOwnLabel(f)
	}
}

// Adopt makes the calling goroutine work under a span that another has started. For nil, it stops working under any
// that it has not started itself. It is for an instrumented build. Elsewhere, the profiler's labels do this.
func Adopt(s *Span) {
	switch current, isOwn := Current(); {
	case isOwn:
	case s != nil:
		store(s)
	case current != nil && current.Owner() != id():
		store(nil)
	}
}

// Processor returns the number of the processor that the calling goroutine has just run on, in an instrumented build.
func Processor() (number int, isKnown bool) {
	if hasField {
		return patched.Processor(), true
	}
	return 0, false
}

// Record returns the place where the runtime keeps the calling goroutine's wait record. That stays with the goroutine's
// descriptor, and so serves later goroutines too. The build must be instrumented.
func Record() *unsafe.Pointer { return patched.Record() }
