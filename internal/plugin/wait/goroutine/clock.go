package goroutine

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// scheduler is nil if the build has no clocks.
var scheduler = hook.PatchedScheduler()

// HasClocks reports whether the scheduler can time goroutines.
func HasClocks() bool { return scheduler != nil }

// A State is what a goroutine is doing.
type State uint8

// The states. internal/gobuild/added/clock.go mirrors them.
const (
	Running State = iota
	Descheduled
	Runnable
	Paused
	GC
	Lock
	Channel
	Sync
	IO
	Syscall
	Sleep
	Other

	NumStates = iota
)

var stateNames = [NumStates]string{
	"running", "descheduled", "runnable", "paused", "gc", "lock", "channel", "sync", "io", "syscall", "sleep", "other",
}

func (s State) String() string { return stateNames[s] }

// A Stopwatch times one span. It must be the first field of whatever is allocated. The build must have clocks.
type Stopwatch struct{ account hook.Account }

// A Usage is where a span's time went.
type Usage struct {
	// States is the timeline of the goroutine that started the span. While that
	// waited for another goroutine of the same request, it has that one's states.
	States [NumStates]time.Duration
	// CPU and Bytes include the goroutines that a local root has started.
	CPU   time.Duration
	Bytes int64
	// Longest is the call site that blocked longest.
	Longest Block
}

// A Block is the time that a span was blocked at one stack.
type Block struct {
	Time  time.Duration
	Count int64
	State State
	// IsIndirect is true if it was in an inner span, or on another goroutine.
	IsIndirect bool
	Stack      *callsite.Stack
}

// Start begins the span on the calling goroutine.
func (w *Stopwatch) Start(isRoot bool) { scheduler.Begin(&w.account, isRoot) }

// Stop ends the span. It reports false the second time, and on any goroutine but the one that has started the span.
// It leaves out a call site that blocked for less than the given time.
func (w *Stopwatch) Stop(shortestBlock time.Duration) (u Usage, ok bool) {
	site, ok := scheduler.End(&w.account)
	if !ok {
		return u, false
	}
	totals := &w.account.Totals
	for state := range u.States {
		u.States[state] = time.Duration(totals[state])
	}
	u.CPU, u.Bytes = time.Duration(totals[NumStates]), totals[NumStates+1]
	if time.Duration(site.Time) >= shortestBlock {
		depth := 0
		for depth < len(site.Stack) && site.Stack[depth] != 0 {
			depth++
		}
		stack := callsite.StackOf(site.Stack[:depth])
		u.Longest = Block{time.Duration(site.Time), site.Count, State(site.State), site.IsIndirect, stack}
	}
	return u, true
}

// Starvation returns the share of the last d in which the calling goroutine could have run, but had no CPU.
// It covers only the time in which the goroutine has worked for a sampled span, and is 0 without any.
func Starvation(d time.Duration) float64 {
	if scheduler == nil {
		return 0
	}
	states := scheduler.Recent(int64(d))
	var timed int64
	for _, nanoseconds := range states {
		timed += nanoseconds
	}
	return min(max(float64(states[Runnable]+states[Descheduled])/float64(max(timed, 1)), 0), 1)
}
