package wait

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// A Subject describes a resource that goroutines wait for. It is immutable.
type Subject struct {
	// Lock has no name if each waiter's stack is to provide one.
	Lock Lock
	// Holders is nil if the current holders are never known.
	Holders interface {
		// Snapshot is called by the engine, and may call the program's code.
		Snapshot(key uintptr, r Requests) Snapshot
	}
}

// A Snapshot describes the current holders of a lock or pool.
type Snapshot struct {
	// Holds has the known open holds, each with At as its End.
	Holds []Hold
	At    time.Duration
	// Capacity is a pool's number of slots, and LastRelease is when one was last released while someone waited.
	Capacity    int64
	LastRelease time.Duration
}

// An Arrival describes a goroutine that begins to wait.
type Arrival struct {
	Key     uintptr // the address of the lock or pool
	Subject *Subject
	Mode    Mode
	Start   time.Duration
	Stack   *callsite.Stack
	Span    *goroutine.Span
}

// An Outcome describes the end of a wait.
type Outcome struct {
	End     time.Duration
	GaveUp  bool
	Readers int64 // read locks that were released meanwhile
	// Capacity is a pool's number of slots, and Blocking how many of them must be held to keep this waiter out.
	Capacity, Blocking int64

	began time.Time // of an external wait, if the program has given it
}

// A Record holds one wait in progress, where the engine can scan it without a lock. It is reused for later waits.
// Its owner writes start last and clears it first, so a scan that reads the same start twice has seen one wait.
type Record struct {
	start   atomic.Int64 // 0 between waits
	key     atomic.Uintptr
	mode    atomic.Uint32
	subject atomic.Pointer[Subject]
	stack   atomic.Pointer[callsite.Stack]
	span    atomic.Pointer[goroutine.Span]
	// goroutine is the waiter's number. It is set only for a wait under a span.
	goroutine atomic.Uint64

	reportedStuck time.Duration // the start of the last wait that was in a stuck trace; guarded by engineMu
	next          *Record       // in records
	nextFree      *Record
}

// records lists all Records. It only grows, up to the peak number of concurrent waits.
var records atomic.Pointer[Record]

// Register makes a Record known to the engine, for the life of the process.
func (r *Record) Register() {
	for r.next = records.Load(); !records.CompareAndSwap(r.next, r); {
		r.next = records.Load()
	}
}

// freeLists has the records that belong to no goroutine. The lock of the same index guards changes to each list.
var (
	freeLists [park.TableSize]atomic.Pointer[Record]
	freeLocks = park.NewTable()
)

// TakeRecord returns a Record for one wait for the lock with the given key. The caller must call [Record.Free].
func TakeRecord(key uintptr) *Record {
	// All lists are tried, or each would grow to the longest queue that any of its locks ever had.
	home := park.Index(key)
	for i := range freeLists {
		if index := (home + i) % len(freeLists); freeLists[index].Load() != nil {
			if r := takeFree(index); r != nil {
				return r
			}
		}
	}
	r := new(Record)
	r.Register()
	return r
}

func takeFree(index int) *Record {
	lock := freeLocks.At(index)
	lock.Lock()
	defer lock.Unlock()
	r := freeLists[index].Load()
	if r != nil {
		freeLists[index].Store(r.nextFree)
	}
	return r
}

// Free recycles a Record from [TakeRecord] whose wait has ended.
func (r *Record) Free() {
	r.subject.Store(nil) // so that r does not keep the lock alive
	key := r.key.Load()
	list, lock := &freeLists[park.Index(key)], freeLocks.For(key)
	lock.Lock()
	r.nextFree = list.Load()
	list.Store(r)
	lock.Unlock()
}

// IsWaiting reports whether r is between Begin and End.
func (r *Record) IsWaiting() bool { return r.start.Load() != 0 }

// Party returns the stack and the span of the wait in progress.
func (r *Record) Party() Party { return Party{r.stack.Load(), r.span.Load()} }

// Begin starts a wait that e measures.
func (r *Record) Begin(e *Engine, a *Arrival) {
	// A goroutine usually waits at the same place again, and a load is far cheaper than a store.
	if r.key.Load() != a.Key {
		r.key.Store(a.Key)
	}
	if r.mode.Load() != uint32(a.Mode) {
		r.mode.Store(uint32(a.Mode))
	}
	if r.subject.Load() != a.Subject {
		r.subject.Store(a.Subject)
	}
	if r.stack.Load() != a.Stack {
		r.stack.Store(a.Stack)
	}
	if a.Span != nil {
		if self := goroutine.Number(); r.goroutine.Load() != self {
			r.goroutine.Store(self)
		}
		r.span.Store(a.Span)
		a.Span.BeginWait(a.Start)
	}
	r.start.Store(int64(a.Start))
	e.scheduleScan()
}

// End finishes the wait, and returns whether it gets a span.
func (r *Record) End(o *Outcome) (verdict Verdict) {
	w := finished{Arrival: r.load(), end: o.End, blocking: float32(o.Blocking), gaveUp: o.GaveUp}
	// The wait is queued before it leaves the record, so the engine never drops the holds that explain it.
	if e := running.Load(); e.measures(w.Start) {
		verdict = e.finish(&w, o)
	}
	r.start.Store(0)
	if w.Span != nil {
		r.span.Store(nil)
		w.Span.EndWait(o.End)
	}
	return verdict
}

func (r *Record) load() Arrival {
	return Arrival{
		Start: time.Duration(r.start.Load()), Key: r.key.Load(), Mode: Mode(r.mode.Load()),
		Subject: r.subject.Load(), Stack: r.stack.Load(), Span: r.span.Load(),
	}
}

// inProgress yields the waits in progress. It takes no lock, and stops no goroutine.
func inProgress(yield func(*Record, *Arrival) bool) {
	var a Arrival
	for r := records.Load(); r != nil; r = r.next {
		if !r.IsWaiting() {
			continue
		}
		if a = r.load(); a.Start != 0 && int64(a.Start) == r.start.Load() && a.Subject != nil && !yield(r, &a) {
			return
		}
	}
}

// A finished is a wait that has ended.
type finished struct {
	Arrival
	end      time.Duration
	blocking float32
	starved  uint8 // the percentage of the wait in which the waiter was ready, but had no CPU
	gaveUp   bool
	external bool
}

func (w *finished) duration() time.Duration { return max(w.end-w.Start, 1) }

// finish queues a wait, with the details for its span if it gets one.
func (e *Engine) finish(w *finished, o *Outcome) (verdict Verdict) {
	if w.duration() >= e.MinSpanDuration() {
		verdict = e.config.Gate.admit(w.Span, w.duration(), w.end)
		if w.Span.Tracked() && !w.external {
			if current, _ := goroutine.Current(); current == w.Span { // Another goroutine may end a pool's wait.
				w.starved = uint8(100 * goroutine.Starvation(w.duration()))
			}
			slow := &slowWait{finished: *w}
			slow.Span = nil // The spans of a convoy must not keep each other alive.
			slow.link = goroutine.SlowWait{Start: w.Start, End: w.end, Details: slow}
			w.Span.AddSlowWait(&slow.link)
		}
	}
	return e.enqueue(w.Key, w, o, verdict)
}

// A slowWait is retained by its span, since it may explain why its goroutine held another lock for so long.
type slowWait struct {
	finished
	link goroutine.SlowWait
}

// Count adds a wait that ended before it had a Record. It gets no span and no holder.
func (e *Engine) Count(key uintptr, subject *Subject, mode Mode, d time.Duration) {
	e.enqueue(key, &finished{Arrival: Arrival{Subject: subject, Mode: mode}, end: d}, nil, TooShort)
}

// Report adds an external wait, which the program has measured itself. The name and the start are optional.
func Report(ctx context.Context, name string, mode Mode, start time.Time, d time.Duration) {
	e := Running()
	if e == nil {
		return
	}
	a := Arrival{Mode: mode, Start: e.Now() - d, Stack: callsite.Capture(), Span: e.SpanIn(ctx)}
	if name == "" {
		name = a.Stack.Innermost().Owner()
	}
	if !start.IsZero() {
		a.Start += d - time.Since(start)
	}
	a.Key, a.Subject = uintptr(a.Stack.Hash()), &Subject{Lock: Lock{Name: name}}
	a.Span.AddReportedWait(a.Start, a.Start+d)
	if e.finish(&finished{Arrival: a, end: a.Start + d, external: true}, &Outcome{began: start}).NeedsMark(a.Span) {
		e.Mark(a.Span, name, mode, d)
	}
}

// NeedsMark reports whether a wait with this verdict must be passed to [Requests.Mark]:
// the wait was rate-limited, and its parent span is sampled but gets no lock.wait.time.
func (v Verdict) NeedsMark(span *goroutine.Span) bool {
	return v == Limited && span.IsSampled() && !span.Tracked()
}
