package process

import (
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/source/peek"
	"github.com/otelstatsgo/otelstats-go/internal/source/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/source/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// Waits says which locks inside the processes are sampled. With the zero value, none is.
type Waits struct {
	Sampler *waitsampler.Sampler
	// Wants reports whether a runtime's lock is to be sampled.
	Wants func(*runtimes.Lock) bool
	// Span is given each long wait of a thread, with the resource of its service.
	Span func(resource attribute.Set, w emit.SampledWait)
}

// lockState is what is known of the lock inside one program.
type lockState struct {
	subject *waitsampler.Subject // nil until the lock has been found
	reading runtimes.Reading     // at the latest sample
}

// findLock starts to sample the lock of a member, if that is wanted. It tries again while the program is starting.
func (w *Watcher) findLock(p *process) {
	lock, waits := p.Runtime.Lock, &w.config.Waits
	isSettled := p.lock.subject != nil || p.lock.reading.Problem != nil
	if isSettled || lock == nil || waits.Wants == nil || !waits.Wants(lock) {
		return
	}
	subject, err := waits.Sampler.Add(&p.Target)
	mayPass := errors.Is(err, peek.ErrUnknownLayout) && p.IsStarting(runtimes.SetUpTime)
	if mayPass || errors.Is(err, runtimes.ErrNotRunning) {
		return
	}
	problem := runtimes.Explain(lock.Title, err)
	p.lock = lockState{subject, runtimes.Reading{Source: waitsampler.Source, Problem: problem}}
}

// readLock takes what the sampler has found since the last time.
func (w *Watcher) readLock(p *process) {
	if p.lock.subject == nil {
		return
	}
	p.lock.reading = p.lock.subject.Reading()
	if p.pid == w.claimed || p.service == nil {
		return
	}
	waits, _ := p.lock.subject.TakeWaits()
	for _, wait := range slices.DeleteFunc(waits, func(w waitsampler.Wait) bool { return !w.IsLong() }) {
		w.config.Waits.Span(p.service.resource, wait.Span(p.Runtime.Lock, p.pid))
	}
}

// Claim leaves the spans of one process's waits to the caller, in place of any other's that it has claimed.
// It returns the lock of that process, or nil while that has not been found.
func (w *Watcher) Claim(pid int) *waitsampler.Subject {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.claimed = pid
	if p := w.table.byPID[pid]; p != nil {
		return p.lock.subject
	}
	return nil
}
