package schema

import (
	"iter"
	"path"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// An Attribute is a documented attribute key.
type Attribute struct {
	attribute.Key
	Description string
}

// Attributes lists every attribute, in the order of the reference page.
var Attributes []Attribute

func key(name, description string) attribute.Key {
	Attributes = append(Attributes, Attribute{attribute.Key(name), description})
	return attribute.Key(name)
}

func stateTime(state, description string) attribute.Key {
	return key("goroutine.time."+state, "Seconds that one of the program's spans spent "+description+".")
}

// Overflow is the name or function under which everything past a cardinality limit is summed.
const Overflow = "_OTHER"

// The attribute keys.
var (
	JITName = key("jit.name",
		"`cpython`, `julia`, `ruby`, `node`, `jvm`, `dotnet`, `erlang`, `pypy`, `luajit`, a Go JIT's own name, or "+
			"`unknown`.")
	JITSource = key("jit.source",
		"`recorder`, `pystats`, `procmaps`, `perfmap`, `executors`, `hotspot`, `yjit`, `zjit`, `rjit`, `juliatrace`, "+
			"`jitdump` or `probe`. `jit.memory.usage` has one source for each process. "+
			"Sum no other metric across sources.")
	MemoryType = key("jit.memory.type", "`code`, `trampoline`, `data`, `padding`, `metadata` or `other`.")
	TraceState = key("jit.trace.state",
		"`valid`, or `dead` for a trace that is still mapped but can no longer run.")
	Recompile = key("jit.compile.recompile",
		"Whether the method had been compiled before, where the source reports it.")
	Nesting = key("jit.compile.nesting",
		"How many compilations enclose this one, where the source reports it. In metrics, 4 stands for 4 or more.")
	Signature   = key("jit.compile.signature", "The compiled signature, truncated to 1 KiB.")
	CompileSize = key("jit.compile.size",
		"The bytes of machine code of the compiled method itself, without its callees. "+
			"From a recorder, all the bytes of the unit.")
	LockName = key("lock.name",
		"The lock's name. Julia's is `codegen`, Python's `gil` and Ruby's `gvl`. In metrics, `_OTHER` sums the "+
			"names past the cardinality limit.")
	LockMode = key("lock.mode", "`exclusive` or `shared`.")
	LockKind = key("lock.kind", "`pool`, `semaphore` or `singleflight`. Absent for a mutex.")
	Capacity = key("lock.capacity", "The number of a pool's slots, or a semaphore's whole weight.")
	Acquired = key("lock.acquired",
		"`false` if the waiter gave up, as when its context ended. Otherwise absent.")
	HolderFunc = key("lock.holder.function",
		"The function that unlocked, for the holder that took most of the wait. The methods of lock types and a "+
			"dependency's lock wrappers are skipped. For a pool, the caller. "+
			"For Julia, the function that was being compiled. "+
			"For the GIL, the innermost function, if that is not `code.function.name`.")
	HolderCaller = key("lock.holder.caller",
		"The holder's first function that is not a lock wrapper: in the program's own module, if any frame is.")
	Blocker = key("blocker.summary",
		"The holder's caller and request in one line, for people. Its key sorts first, so Jaeger shows it above "+
			"the stacks.")
	HolderStack = key("lock.holder.stacktrace",
		"The holder's stack where it unlocked. On `lock.stuck`, and for a pool, where it acquired.")
	FreeShare = key("lock.free.share",
		"The part of the wait in which the mutex is known to have had no holder, if that is 1% or more. "+
			"A large one means that waiters were slow to get a CPU.")
	RunnableShare = key("lock.runnable.share",
		"The part of the wait in which the waiter or the holders were ready to run but had no CPU, if that is 10% or "+
			"more. Above a half, no holder is named. It is known only for goroutines under sampled spans.")
	HolderShare = key("lock.holder.share",
		"The part of the wait that this holder took, from 0.5 to 1. For a pool, its part of all slot time.")
	HolderCount = key("lock.holder.count",
		"How many holds the share is summed over. The link leads to the longest. On a stuck pool, how many share "+
			"the stack.")
	HolderMode = key("lock.holder.mode",
		"`exclusive`, or `shared` if the holder was the last reader to leave.")
	HolderSample = key("lock.holder.sampled",
		"Whether the holder had a sampled span. If so, the wait links to it. Absent for a reader whose span is not "+
			"known.")
	HolderTrace = key("lock.holder.trace_id", "The linked trace, in hex.")
	HolderSpan  = key("lock.holder.span_id", "The linked span, in hex.")
	HolderName  = key("lock.holder.span_name",
		"The name of the holder's span, even if that is not sampled, or never ends. For a pool, that of its local "+
			"root.")
	HolderEnded = key("lock.holder.ended",
		"Whether the holder has leaked what it held: its request has ended, and nothing is about to give that back.")
	BlockedOn   = key("lock.holder.blocked_on", "The name of a lock that the holder was itself waiting for.")
	WaiterCount = key("lock.waiter.count", "How many goroutines a `lock.stuck` span stands for.")
	WaiterNames = key("lock.waiter.span_names", "The names of some of their spans.")
	WaitTime    = key("lock.wait.time",
		"Seconds that goroutines waited for locks under one of the program's own spans, or under its descendants. An "+
			"instrumented build or `WrapTracerProvider` sets it, if it is above zero.")
	Readers    = key("lock.reader.count", "How many read locks were released while a writer waited.")
	StateTimes = [...]attribute.Key{
		stateTime("running", "on a CPU"),
		stateTime("descheduled", "on a thread that the operating system had taken off the CPU (Linux only)"),
		stateTime("runnable", "waiting for Go's scheduler"),
		stateTime("paused", "in stop-the-world pauses"),
		stateTime("gc", "assisting or waiting for the garbage collector"),
		stateTime("lock", "waiting for mutexes and known pools"),
		stateTime("channel", "waiting on channels"),
		stateTime("sync", "waiting on a `WaitGroup` or `Cond`"),
		stateTime("io", "waiting for the network or a pipe, or for an HTTP or gRPC response"),
		stateTime("syscall", "in system calls and C code"),
		stateTime("sleep", "in `time.Sleep`"),
		stateTime("other", "in any other wait"),
	}
	BlockTime = key("goroutine.block.time",
		"Seconds that one of the program's spans was blocked at the call site that blocked it longest.")
	BlockCount  = key("goroutine.block.count", "How often the span blocked at that call site.")
	BlockState  = key("goroutine.block.state", "The state of those blocks, such as `channel`.")
	BlockCaller = key("goroutine.block.caller", "The first function of the main module at that call site.")
	BlockStack  = key("goroutine.block.stacktrace",
		"The stack at that call site. If it is another goroutine's, the stack that waited for that goroutine "+
			"follows it.")
	CPUTime   = key("goroutine.cpu.time", "A local root's CPU seconds, including the goroutines that it started.")
	Allocated = key("goroutine.memory.allocated",
		"The bytes that a local root allocated, including the goroutines that it started.")
	RequestName = key("goroutine.request.name",
		"The name of a local root span. `_OTHER` sums the names past the first 128.")
	GoroutineState = key("goroutine.state", "The last part of a `goroutine.time.*` attribute, such as `runnable`.")

	SamplerName = key("sampler.name",
		"The buffer's name. Julia's is `julia`; Vernier's samples are under `vernier`.")
	Outcome     = key("sampler.outcome", "`stored` or `dropped`.")
	AllocSource = key("alloc.source", "`heap_profile`, `tracer` or `vernier`. Never sum across them.")
	AllocTracer = key("alloc.tracer.name", "The allocation tracer's name.")
	Function    = key("code.function.name",
		"The function. In metrics, `_OTHER` sums the sites past the cardinality limit.")
	File     = key("code.file.path", "The source file of `code.function.name`.")
	Line     = key("code.line.number", "The line in `code.file.path`.")
	Stack    = key("code.stacktrace", "The waiter's stack: up to 32 frames, and 2,560 bytes.")
	PID      = key("process.pid", "The monitored process, on points and spans about another process.")
	Thread   = key("thread.name", "A Ruby thread's name.")
	ThreadID = key("thread.id", "The waiting Julia thread, as `Threads.threadid()` gives it.")
	Inferred = key("otelstats.time.inferred",
		"True if the source had no clock: the duration is measured, the position in time is not.")
	Sampled = key("otelstats.time.sampled",
		"True if the span's ends are known only to one sampling period.")
	Input     = key("otelstats.input", "The file that the spans were read from.")
	Source    = key("otelstats.source", "The component of otelstats that had an error or dropped telemetry.")
	ErrorType = key("error.type",
		"The cause of an error or a drop. For a failed compilation, the Go type of its error, or "+
			"`abandoned` if it has none.")
)

// SiteAttributes returns the code.* attributes for the parts of a site that are known.
func SiteAttributes(s callsite.Site) []attribute.KeyValue {
	var attrs []attribute.KeyValue
	if s.Function != "" {
		attrs = append(attrs, Function.String(text.Name(s.Function)))
	}
	if s.File != "" {
		attrs = append(attrs, File.String(text.Name(s.File)))
	}
	if s.Line > 0 {
		attrs = append(attrs, Line.Int(s.Line))
	}
	return attrs
}

// The bounds of a stack trace. A wait's span has two, and the SDK's batch of 512 spans must stay under gRPC's 4 MiB.
const (
	maxTraceFrames = 32
	maxTraceBytes  = 2560
)

// StackTrace returns a stack as Go prints one, innermost frame first. Each file is given with its
// directory alone, since the function's name holds the import path. A last line of "..." marks a truncated stack.
func StackTrace(frames iter.Seq[callsite.Site]) string {
	const truncated = "..."
	var lines strings.Builder
	written := 0
	for f := range frames {
		dir, file := path.Split(f.File)
		place := path.Join(path.Base(dir), file)
		entry := text.Name(f.Function) + "\n\t" + text.Name(place) + ":" + strconv.Itoa(f.Line) + "\n"
		if written == maxTraceFrames || lines.Len()+len(entry)+len(truncated) > maxTraceBytes {
			lines.WriteString(truncated)
			break
		}
		lines.WriteString(entry)
		written++
	}
	return strings.TrimSuffix(lines.String(), "\n")
}
