package hook

import "unsafe"

// Runtime is what the patched runtime offers. Unless noted, its methods are for the calling goroutine.
type Runtime interface {
	// Span returns the span that the goroutine was last given, or has inherited from its creator.
	// The scheduler sets the pointer's lowest bit while the goroutine works for another request.
	Span() unsafe.Pointer
	// SetSpan takes nil, or a pointer to a struct that starts with a [SpanHeader].
	SetSpan(unsafe.Pointer)
	GoroutineID() uint64
	// Record returns the location of the goroutine's wait record.
	Record() *unsafe.Pointer
	// Processor returns the number of the goroutine's processor, which may change at any time.
	Processor() int
	// Goroutines yields each goroutine's ID, its span and the go statement that started it. It stops none.
	Goroutines(yield func(id uint64, span unsafe.Pointer, creator uintptr))
	// AtExit implements the function [AtExit].
	AtExit(f func(), nanoseconds int64)
	// Scheduler returns a [Scheduler], or nil.
	Scheduler() any
}

// PatchedRuntime returns nil in an uninstrumented build.
func PatchedRuntime() Runtime { return patchedRuntime }

// The files that are added to the runtime mirror these types. Times are in nanoseconds.
type (
	// A SpanHeader is what the scheduler reads of a goroutine's span.
	SpanHeader = struct {
		// Owner is the goroutine that started the span. It is 0 if the span is not tracked.
		Owner uint64
		// Request is a hash of the trace ID.
		Request uint32
		// Ended is accessed atomically, and is 1 once the span has ended.
		Ended uint32
	}

	// An Account is the scheduler's part of a span. It must be the first field of whatever is allocated,
	// which aligns it for atomic operations. Only Totals is for the engine, and only after End.
	Account = struct {
		// Totals has the time in each state, and then the CPU time and the allocated bytes.
		Totals [14]int64
		// OthersCPU and OthersMem are what the other goroutines of a request have used.
		OthersCPU, OthersMem int64
		// Start is when the span began, and OuterStart when the span around it on the same goroutine did.
		Start, OuterStart int64
		// Clock identifies the clock that the span began on. It is 0 if the span is not timed.
		Clock uint64
		// Request is the Account of the span that leads the request, or nil in that one, which counts the Open spans.
		Request unsafe.Pointer
		Open    int32
		Ended   uint32
	}

	// A Site is the blocks at one stack.
	Site = struct {
		Time, Count int64
		State       uint8
		// IsIndirect is true if they were in an inner span, or on another goroutine.
		IsIndirect bool
		// Stack is padded with zeros. That of another goroutine goes on with the stack that waited for it.
		Stack [40]uintptr
	}
)

// A Scheduler is the clock that the runtime keeps for each goroutine under a sampled span.
type Scheduler interface {
	// Begin starts to time a span on the calling goroutine.
	Begin(a *Account, isRoot bool)
	// End may be called on any goroutine, any number of times. It has a result only the first time, and only on the
	// goroutine that called Begin.
	End(a *Account) (longest Site, ok bool)
	// Recent returns the calling goroutine's states in the time that has just passed, as far as it was timed.
	Recent(nanoseconds int64) [12]int64
	// AwaitPool sets whether the calling goroutine's next block is a wait for a pool.
	AwaitPool(bool)
	// Handoffs counts the calling goroutine's go statements, its sends on channels, and its signals of a sync.Cond.
	// The count wraps around.
	Handoffs() uint16
}

// PatchedScheduler returns nil unless the build is instrumented, and the optional patch of the scheduler has matched.
func PatchedScheduler() (s Scheduler) {
	if Present() && patchedRuntime.Scheduler() != nil {
		s = patchedRuntime.Scheduler().(Scheduler)
	}
	return s
}
