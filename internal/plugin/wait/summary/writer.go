package summary

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

const (
	// period is the time between messages, and so about what is lost with a process that is killed.
	// It is also how long a wait in progress must have lasted to be described.
	period = 100 * time.Millisecond
	// The pause grows, up to maxPause, to this multiple of the time that a message takes to make.
	pauseFactor, maxPause = 20, time.Second
	// retryTime is how long a message is retried while the command reads nothing. The next change retries it again.
	retryTime = time.Second
	// finalTime bounds how long the final message may delay the program.
	finalTime = 250 * time.Millisecond
	maxFrames = 4
)

// A Writer is the process's end of the connection. It outlives the engines whose waits it sends, and is their
// [wait.Sink]. Its goroutine has a timer only briefly after a change.
type Writer struct {
	changed chan struct{}

	mu      sync.Mutex
	pending Totals // guarded by mu

	sending   sync.Mutex // guards the rest
	socket    *socket    // nil once it has failed
	unsent    []byte     // While there is any, new waits accumulate in pending.
	lastSent  time.Time
	engine    *wait.Engine // nil between two engines
	hasMeters func() bool
	endpoints func() Endpoints // may be nil
	// isCurrent is true if the last message was composed a full period after the last change that was received.
	isCurrent bool
}

// Asked reports whether the program runs under the command, and the calling goroutine may connect to that.
func Asked() bool { return os.Getenv(SocketVariable) != "" && !wait.InBubble() }

// Connect returns the process's Writer, or nil if the program does not run under the command, or cannot reach it.
func Connect() *Writer {
	if wait.InBubble() {
		return nil
	}
	return connect()
}

var connect = sync.OnceValue(func() *Writer {
	if !Asked() {
		return nil
	}
	s, err := dial(os.Getenv(SocketVariable))
	if err != nil {
		// Without a socket, the command has either ended, or reports the removal itself.
		if !errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintf(os.Stderr, "otelstats: the lock waits of process %d cannot reach otelstats run, "+
				"which admits only its own user and root: %v\n", os.Getpid(), err)
		}
		return nil
	}
	w := &Writer{socket: s, changed: make(chan struct{}, 1)}
	goroutine.AsOwn(func() {
		go w.run()
		hook.AtExit(func() { goroutine.AsOwn(w.exit) }, finalTime)
	})
	return w
})

// Attach sends an engine's waits from now on, and the requests that endpoints returns, unless that is nil.
func (w *Writer) Attach(e *wait.Engine, hasMeters func() bool, endpoints func() Endpoints) {
	e.AddSink(w)
	w.sending.Lock()
	defer w.sending.Unlock()
	w.engine, w.hasMeters, w.endpoints = e, hasMeters, endpoints
	w.Refresh()
	w.isCurrent = false
	w.send(false, 0)
}

// Detach sends the final message about an engine, unless a later one has been attached.
func (w *Writer) Detach(e *wait.Engine) {
	w.sending.Lock()
	defer w.sending.Unlock()
	if w.engine == e {
		w.send(true, finalTime/2)
		w.engine, w.hasMeters, w.endpoints = nil, nil, nil
	}
}

func (w *Writer) exit() {
	w.sending.Lock() // for good, since no message may follow
	w.send(true, finalTime/2)
}

// Refresh schedules a message.
func (w *Writer) Refresh() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// Take implements [wait.Sink].
func (w *Writer) Take(b *wait.Batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending.AddBatch(b)
	w.Refresh()
}

// Stuck implements [wait.Sink]. The Writer polls for long waits itself, with a lower threshold.
func (*Writer) Stuck([]wait.StuckLock, int) {}

// run sends a message at least a period after each change, so that it describes a wait that began with that change.
func (w *Writer) run() {
	pause := period
	for range w.changed {
		w.sending.Lock()
		w.isCurrent = false
		if w.engine != nil && w.socket != nil {
			w.engine.NotifyOnce(w.changed)
		}
		w.sending.Unlock()

		time.Sleep(pause)
		start := time.Now()
		w.sending.Lock()
		w.isCurrent = w.send(false, 0)
		w.sending.Unlock()
		pause = min(max(pauseFactor*time.Since(start), period), maxPause)
	}
}

// send composes and sends a message, unless an earlier one is still unsent, and reports whether it did.
// It waits at most the given time for space in the socket's buffer.
func (w *Writer) send(isFinal bool, limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	if !w.flush(deadline) || w.engine == nil {
		return false
	}
	w.unsent, _ = json.Marshal(w.compose(isFinal)) // A Message is always valid JSON.
	w.flush(deadline)
	return true
}

// flush reports whether all has been sent.
func (w *Writer) flush(deadline time.Time) bool {
	for w.socket != nil && len(w.unsent) > 0 {
		n, err := w.socket.send(w.unsent)
		w.unsent = w.unsent[n:]
		switch {
		case err != nil: // The command has ended, or sees the connection end and reports that.
			w.socket, w.unsent = nil, nil
		case n > 0:
			w.lastSent = time.Now()
		case time.Now().Before(deadline):
			time.Sleep(time.Millisecond)
		default:
			if time.Since(w.lastSent) < retryTime {
				w.Refresh()
			}
			return false
		}
	}
	return w.socket != nil
}

func (w *Writer) compose(isFinal bool) *Message {
	m := &Message{Instrumented: hook.Present(), HasMeters: w.hasMeters(), IsFinal: isFinal}
	// Describing many waiters takes long, so the exit skips that if they have not changed.
	if !w.isCurrent || len(w.changed) > 0 {
		m.InProgress = describeInProgress(w.engine)
	}
	if w.endpoints != nil {
		m.Endpoints = w.endpoints()
	}
	w.engine.HandOver()
	w.mu.Lock()
	defer w.mu.Unlock()
	m.Locks, w.pending = w.pending.Locks(), Totals{}
	return m
}

func describeInProgress(e *wait.Engine) *InProgress {
	p := new(InProgress)
	for lock, queue := range e.Queues() {
		p.Queues = append(p.Queues, Queue{lock, queue})
	}
	var locks []wait.StuckLock
	locks, p.Omitted = e.LongWaits(period)
	for _, stuck := range locks {
		l := Lasting{Lock: stuck.Lock}
		for _, waiters := range stuck.Groups {
			g := Group{Count: waiters.Count, Stack: framesOf(waiters.Stack), Mode: waiters.Mode}
			if g.Waited = time.Since(waiters.Since); len(waiters.Spans) > 0 {
				g.Request = requestOf(waiters.Spans[0])
			}
			l.Waiters = append(l.Waiters, g)
		}
		for _, h := range stuck.Holders {
			l.Holders = append(l.Holders, Group{
				Count: h.Count, Stack: framesOf(h.Stack), Request: requestOf(h.Span), Mode: h.Mode, IsLeaked: h.IsLeaked,
			})
		}
		p.Lasting = append(p.Lasting, l)
	}
	return p
}

// framesOf returns a few frames, from the caller's callee outward, since a library's frames can be many.
func framesOf(stack *callsite.Stack) []callsite.Site {
	frames := slices.DeleteFunc(slices.Collect(stack.Frames()), callsite.Site.IsMachinery)
	frames = frames[max(slices.Index(frames, stack.Caller())-1, 0):]
	return frames[:min(len(frames), maxFrames)]
}
