package schema

import "go.opentelemetry.io/otel/attribute"

// A Span describes one kind of span.
type Span struct {
	Name        string
	Description string
	Attributes  []attribute.Key
}

// The spans.
var (
	WaitSpan = Span{
		"lock.wait",
		"One wait, from its start to the acquisition, under the waiter's span. The span name ends in the " +
			"lock name: `lock.wait cache`.",
		[]attribute.Key{
			LockName, LockMode, Function, File, Line, Stack,
			Blocker, HolderFunc, HolderCaller, HolderStack, HolderShare, HolderCount,
			HolderMode, HolderSample, HolderTrace, HolderSpan, HolderName, HolderEnded, BlockedOn,
			Readers, FreeShare, RunnableShare, Inferred, PID,
			LockKind, Capacity, Acquired, ThreadID, Sampled,
		},
	}
	StuckSpan = Span{
		"lock.stuck",
		"The root of a trace about waits that are still in progress. Each child, such as `lock.stuck cache`, " +
			"stands for the waiters that share a lock, a mode and a stack.",
		[]attribute.Key{
			LockName, LockMode, Function, File, Line, Stack, WaiterCount, WaiterNames,
			Blocker, HolderFunc, HolderCaller, HolderStack,
			HolderMode, HolderSample, HolderTrace, HolderSpan, HolderName, HolderEnded, BlockedOn,
			LockKind, Capacity, HolderCount,
		},
	}
	HeldSpan = Span{
		"lock.held", "In a `lock.stuck` trace, the holders of a pool that acquired at one stack: `lock.held db`.",
		[]attribute.Key{
			LockName, LockKind, Capacity, Blocker, HolderFunc, HolderCaller, HolderStack, HolderCount,
			HolderMode, HolderSample, HolderTrace, HolderSpan, HolderName, HolderEnded, BlockedOn,
		},
	}
	CompileSpan = Span{
		"jit.compile", "One compilation. Its lock wait and nested compilations are its children.",
		[]attribute.Key{
			JITName, JITSource, Function, Signature, CompileSize, Nesting, Recompile, ErrorType, Inferred, PID,
		},
	}
	SkippedSpan = Span{
		"jit.skipped",
		"What a `jit.compile` span becomes if nothing was compiled, as after a cache hit. " +
			"Its lock wait is still its child.",
		[]attribute.Key{JITName, JITSource, Function},
	}
	CompileBatchSpan = Span{
		"jit.compile.batch",
		"The parent of the compilations read from a Julia trace in one interval, or of about 500 of them.",
		[]attribute.Key{JITName, JITSource, Input, Inferred, PID},
	}
	ThreadSpan = Span{
		"ruby.thread",
		"One thread of a Vernier profile, the parent of its GVL stalls. A thread with over 5,000 stalls gets " +
			"several.",
		[]attribute.Key{Thread, Input, PID},
	}
)

// Spans lists every span, in the order of the reference page.
var Spans = []Span{WaitSpan, StuckSpan, HeldSpan, CompileSpan, SkippedSpan, CompileBatchSpan, ThreadSpan}
