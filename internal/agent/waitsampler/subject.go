package waitsampler

import (
	"errors"
	"io"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// Source is the otelstats.source of the sampler's errors.
const Source = "waits"

// A Subject is the lock of one process, with what has been seen of it. It is safe for concurrent use.
type Subject struct {
	lock   *runtimes.Lock
	reader runtimes.LockReader
	memory memory
	closed atomic.Bool
	pause  pauseCheck // is the sampler's goroutine's

	mu       sync.Mutex
	lastLook time.Time
	trust    trust
	problem  error
	holders  holders // is the zero value once the estimate is withdrawn
	threads  threads
}

// memory is the address space of a process.
type memory interface {
	io.ReaderAt
	io.Closer
}

// A Process is one whose lock is to be sampled.
type Process struct {
	*runtimes.Target
	// IsStopped reports whether a signal or a debugger holds it. It is called from the sampler's goroutine.
	IsStopped func() bool
	// Earlier, if not nil, is the subject that it was before it called exec. Its totals go on.
	Earlier *Subject
}

// Add starts to sample the lock of a process. The caller must close the result.
func (s *Sampler) Add(p Process) (*Subject, error) {
	t := p.Target
	file, err := peek.OpenMemory(t.Dir)
	if err != nil {
		return nil, err
	}
	m := peek.NewMemory(file)
	reader := t.Runtime.Lock.Find(t, m)
	if m.Err() != nil {
		file.Close()
		return nil, m.Err()
	}
	subject := newSubject(t.Runtime.Lock, reader, file)
	dir, isStopped := t.Dir, p.IsStopped
	subject.pause.isPaused = func() bool { return isStopped() || isFrozen(dir) }
	if p.Earlier != nil && p.Earlier.lock == subject.lock {
		subject.inherit(p.Earlier)
	}
	s.add(subject)
	return subject, nil
}

func newSubject(lock *runtimes.Lock, reader runtimes.LockReader, m memory) *Subject {
	return &Subject{lock: lock, reader: reader, memory: m, lastLook: time.Now(), holders: newHolders()}
}

// A sample is the result of one read of a lock.
type sample struct {
	state runtimes.Contention
	err   error
	at    time.Time
}

func (s *Subject) read() sample {
	m := peek.NewMemory(s.memory)
	state := s.reader.Sample(m)
	return sample{state, m.Err(), time.Now()}
}

// record is given the time since the last sample that is accounted for. It reports whether the lock is in demand.
func (s *Subject) record(latest sample, planned time.Duration) (isInDemand bool) {
	if latest.err != nil && s.hasEnded() {
		s.Close()
	}
	state := latest.state
	if state.Waiters > 0 && s.pause.holds(latest.at) { // Its threads wait for that, and not for each other.
		state = runtimes.Contention{}
	}
	s.take(state, latest.err, latest.at, planned)
	return latest.err == nil && state.Waiters+len(state.Threads) > 0
}

func (s *Subject) inherit(earlier *Subject) {
	earlier.mu.Lock()
	defer earlier.mu.Unlock()
	maps.Copy(s.holders.seconds, earlier.holders.seconds)
}

// hasEnded reports whether the program has exited, or called exec. Any other read of address 0 is an I/O error.
func (s *Subject) hasEnded() bool {
	_, err := s.memory.ReadAt(make([]byte, 1), 0)
	return errors.Is(err, io.EOF)
}

// take weighs a state by the time since the last look.
func (s *Subject) take(state runtimes.Contention, err error, now time.Time, planned time.Duration) {
	// If a sample comes this late, otelstats was stopped or frozen, and the process may have been too.
	const maxDelay = 250 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return
	}
	elapsed := now.Sub(s.lastLook)
	if elapsed > planned+maxDelay {
		s.threads.endAll(s.lastLook)
		elapsed = planned
	}
	s.lastLook = now
	if !s.trust.holds(err == nil, now) {
		s.problem = runtimes.Explain(s.lock.Title, err)
		s.withdraw()
	}
	if err != nil || s.isClosed() {
		return
	}
	s.threads.see(state.Threads, now, elapsed)
	s.holders.age(now)
	s.holders.add(state.Holder, float64(state.Waiters)*elapsed.Seconds())
}

// trust distinguishes a wrong offset from the odd read that a running process tears. The zero value trusts.
type trust struct {
	doubt int       // rises with each failed check, and falls with each that passes
	since time.Time // when it was last zero
}

// holds is false once over a fifth of the checks have failed for a while. A process that exits fails them only briefly.
func (t *trust) holds(hasPassed bool, now time.Time) bool {
	const weight, maxDoubt, patience = 4, 40, 2 * time.Second
	if t.doubt == 0 {
		t.since = now
	}
	if hasPassed {
		t.doubt = max(t.doubt-1, 0)
		return true
	}
	t.doubt += weight
	return t.doubt < maxDoubt || now.Sub(t.since) < patience
}

// Lock returns the one that is sampled.
func (s *Subject) Lock() *runtimes.Lock { return s.lock }

// Reading returns the totals so far, or why there are none.
func (s *Subject) Reading() runtimes.Reading {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, name := runtimes.Reading{Source: Source, Problem: s.problem}, schema.LockName.String(s.lock.Name)
	for holder, seconds := range s.holders.seconds {
		attrs := append(schema.SiteAttributes(holder.Site), name)
		if holder.Innermost != "" {
			attrs = append(attrs, schema.HolderFunc.String(holder.Innermost))
		}
		r.Add(schema.SampledWaitTime, seconds, attrs...)
	}
	return r
}

// TakePhases returns those of single threads that have ended since the last call.
// It also returns for how long no thread had been inside the compiler, at the latest look.
func (s *Subject) TakePhases() (phases []Phase, quiet time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	phases, s.threads.ended = s.threads.ended, nil
	return phases, s.lastLook.Sub(s.threads.lastInside)
}

// Withdraw ends the sampling, and takes back all that it has found. It is for a runtime that reports its own waits.
func (s *Subject) Withdraw() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.withdraw()
}

func (s *Subject) withdraw() {
	s.close()
	s.holders, s.threads = holders{}, threads{}
}

// Close ends the sampling, and the waits that are in progress. The totals stay. It does nothing for nil.
func (s *Subject) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.close()
}

func (s *Subject) close() {
	if !s.closed.Swap(true) {
		s.threads.endAll(s.lastLook)
		s.memory.Close()
	}
}

func (s *Subject) isClosed() bool { return s.closed.Load() }
