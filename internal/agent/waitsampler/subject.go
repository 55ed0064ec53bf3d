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

// A Subject is the lock of one process, with its sampled waits. It is safe for concurrent use.
type Subject struct {
	lock   *runtimes.Lock
	reader runtimes.LockReader
	memory memory
	closed atomic.Bool

	// Only the sampler's goroutine uses these.
	checkPaused func() bool // reports whether the process is stopped or frozen
	isPaused    bool
	checkedAt   time.Time

	mu         sync.Mutex
	lastSample time.Time
	health     health
	problem    error
	holders    holders // is the zero value once the estimate is withdrawn
	threads    threads
}

// memory is the address space of a process.
type memory interface {
	io.ReaderAt
	io.Closer
}

// A Process is a process whose lock is to be sampled.
type Process struct {
	*runtimes.Target
	// IsStopped reports whether a signal or a debugger has stopped it. It is called from the sampler's goroutine.
	IsStopped func() bool
	// Earlier, if not nil, is its subject from before it called exec. The new subject continues those totals.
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
	subject.checkPaused = func() bool { return isStopped() || isFrozen(dir) }
	if p.Earlier != nil && p.Earlier.lock == subject.lock {
		subject.inherit(p.Earlier)
	}
	s.add(subject)
	return subject, nil
}

func newSubject(lock *runtimes.Lock, reader runtimes.LockReader, m memory) *Subject {
	return &Subject{lock: lock, reader: reader, memory: m, lastSample: time.Now(), holders: newHolders()}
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

// record adds a sample, which was planned for the given time after the last. It reports whether the lock is busy.
func (s *Subject) record(latest sample, planned time.Duration) (isBusy bool) {
	const checkPeriod = 200 * time.Millisecond // checkPaused is much slower than a sample.
	if latest.err != nil && s.hasEnded() {
		s.Close()
	}
	if latest.state.Waiters > 0 && latest.at.Sub(s.checkedAt) >= checkPeriod {
		s.isPaused, s.checkedAt = s.checkPaused(), latest.at
	}
	if latest.state.Waiters > 0 && s.isPaused { // Its threads are not waiting for each other.
		latest.state = runtimes.Contention{}
	}
	s.accumulate(latest, planned)
	return latest.err == nil && latest.state.Waiters+len(latest.state.Threads) > 0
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

// accumulate adds a sample to the totals, weighted by the time since the last sample.
func (s *Subject) accumulate(latest sample, planned time.Duration) {
	// If a sample comes this late, otelstats was stopped or frozen, and the process may have been too.
	const maxDelay = 250 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed() {
		return
	}
	elapsed := latest.at.Sub(s.lastSample)
	if elapsed > planned+maxDelay {
		s.threads.endAll(s.lastSample)
		elapsed = planned
	}
	s.lastSample = latest.at
	switch {
	case !s.health.update(latest.err == nil, latest.at):
		s.problem = runtimes.Explain(s.lock.Title, latest.err)
		s.withdraw()
	case latest.err == nil:
		s.threads.update(latest.state.Threads, latest.at, elapsed)
		s.holders.age(latest.at)
		s.holders.add(latest.state.Holder, float64(latest.state.Waiters)*elapsed.Seconds())
	}
}

// health distinguishes a wrong offset from an occasional read that races with the process. The zero value is healthy.
type health struct {
	penalty int       // rises with each failed sample, and falls with each valid one
	since   time.Time // when it was last zero
}

// update reports false once over a fifth of the samples have failed for a while. An exiting process fails only briefly.
func (h *health) update(isValid bool, now time.Time) (isHealthy bool) {
	const weight, maxPenalty, gracePeriod = 4, 40, 2 * time.Second
	if h.penalty == 0 {
		h.since = now
	}
	if isValid {
		h.penalty = max(h.penalty-1, 0)
		return true
	}
	h.penalty += weight
	return h.penalty < maxPenalty || now.Sub(h.since) < gracePeriod
}

// Lock returns the lock that is sampled.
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

// TakePhases returns the threads' phases that have ended since the last call.
// It also returns how long the compiler had been idle at the latest sample.
func (s *Subject) TakePhases() (phases []Phase, idle time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	phases, s.threads.ended = s.threads.ended, nil
	return phases, s.lastSample.Sub(s.threads.lastInside)
}

// Withdraw ends the sampling, and discards its results. It is for a runtime that reports its own waits.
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
		s.threads.endAll(s.lastSample)
		s.memory.Close()
	}
}

func (s *Subject) isClosed() bool { return s.closed.Load() }
