// Package waitsampler estimates the waits for a lock inside other processes, by sampling it many times a second.
//
// It only reads, and never stops a process. One goroutine samples all the processes, within one budget of CPU time.
package waitsampler

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// The sampler runs at 100 Hz while any lock is busy, and for busyTime afterwards. Otherwise it runs at 25 Hz.
	busyPeriod, quietPeriod = 10 * time.Millisecond, 40 * time.Millisecond
	busyTime                = 10 * time.Second
	// ownShare is the part of the budget for the sampler's own thread. The rest is for Go's scheduler and collector.
	ownShare = 0.7
)

// A Budget is the CPU time that sampling may take, in percent of one core. The zero value stands for the default.
type Budget float64

// DefaultBudget applies unless the user sets a budget.
const DefaultBudget Budget = 2

// Check returns an error if the budget is out of range.
func (b Budget) Check() error {
	if b >= 0.01 && b <= 100 {
		return nil
	}
	return fmt.Errorf("it is %v%% of a core, but must be from 0.01%% to 100%%", float64(b))
}

// A Sampler samples its subjects, on a goroutine that runs while it has any. It is safe for concurrent use.
type Sampler struct {
	budget        Budget
	warnOfLowRate func()

	mu        sync.Mutex
	subjects  []*Subject
	isRunning bool
}

// New returns a Sampler with no subjects. It warns once if its budget limits the sampling rate to below 4 Hz.
func New(b Budget, warn func(error)) *Sampler {
	b = cmp.Or(b, DefaultBudget)
	return &Sampler{budget: b, warnOfLowRate: sync.OnceFunc(func() {
		warn(fmt.Errorf("the %v%% CPU budget limits lock sampling to below 4 Hz, so wait estimates are imprecise; "+
			"raise --waits-cpu, or waits_cpu in the receiver", float64(b)))
	})}
}

func (s *Sampler) add(subject *Subject) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subjects = append(s.subjects, subject)
	if !s.isRunning {
		s.isRunning = true
		go s.run()
	}
}

// openSubjects copies the subjects that are still open into a buffer. If there are none, run must return.
func (s *Sampler) openSubjects(buffer []*Subject) []*Subject {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subjects = slices.DeleteFunc(s.subjects, (*Subject).isClosed)
	s.isRunning = len(s.subjects) > 0
	return append(buffer[:0], s.subjects...)
}

func (s *Sampler) run() {
	// The thread's CPU time is then the sampler's. The thread, with its scheduling settings, ends with this goroutine.
	runtime.LockOSThread()
	wakeOnTime()
	p := pacer{share: ownShare * float64(s.budget) / 100}
	lastBusy, spent := time.Now(), threadTime()
	pause, queued := busyPeriod, queuedTime()
	var samples []sample
	for subjects := s.openSubjects(nil); len(subjects) > 0; subjects = s.openSubjects(subjects) {
		// The reads follow the wakeup at once. This thread may have preempted a holder, and waiters
		// that gather meanwhile would be seen in every sample, though they wait only microseconds.
		sleep(pause)
		samples = samples[:0]
		for _, subject := range subjects {
			samples = append(samples, subject.read())
		}

		// A sample that is late because this thread waited for a CPU still represents all the time since the last.
		wasQueued := queued
		queued = queuedTime()
		for i, subject := range subjects {
			if isBusy := subject.record(samples[i], pause+queued-wasQueued); isBusy {
				lastBusy = time.Now()
			}
		}

		before := spent
		spent = threadTime()
		period := p.period(spent-before, time.Since(lastBusy) < busyTime)
		if period > time.Second/4 {
			s.warnOfLowRate()
		}
		pause = jitter(period)
	}
}

// jitter keeps the samples out of phase with a runtime's timers, such as the GIL's 5 ms. Its mean is d.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d) }

// A pacer computes the time between two rounds of samples.
type pacer struct {
	share float64       // of a core
	cpu   time.Duration // of a round, as a moving average
}

// period returns the mean time until the next round, given the CPU time of the latest round.
func (p *pacer) period(cpu time.Duration, isBusy bool) time.Duration {
	const smoothing = 8
	p.cpu += (cpu - p.cpu) / smoothing
	wanted := quietPeriod
	if isBusy {
		wanted = busyPeriod
	}
	return max(wanted, time.Duration(float64(p.cpu)/p.share))
}
