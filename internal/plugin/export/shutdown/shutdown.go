// Package shutdown defines the order of a shutdown, and how its deadline is divided among the steps.
// It is separate from package agent so that the plugin can use it too.
package shutdown

import (
	"context"
	"errors"
	"time"
)

// grace is how long canceled work has to return, and to count what it has dropped.
const grace = 100 * time.Millisecond

// A Step is one part of a shutdown. It returns when its context ends, or within the grace of [Within].
type Step func(context.Context) error

// Steps holds the steps that stop the sources and the output.
type Steps struct {
	// Reading has those that read what is left, and stop. They share up to half of the time.
	Reading []Step
	// Spans gets a quarter of the rest as a head start, so that the last metrics can count the spans that were lost.
	// It may be nil.
	Spans Step
	// Metrics has all that remains, so neither a backlog nor a slow tracer can lose the final totals.
	Metrics Step
}

// Run takes the steps in order, and returns by the deadline of ctx.
func (s Steps) Run(ctx context.Context) (err error) {
	all, cancel := shorten(ctx, func(left time.Duration) time.Duration { return left - min(2*grace, left/8) })
	defer cancel()

	reading, cancel := shorten(all, func(left time.Duration) time.Duration { return left / 2 })
	defer cancel()
	for _, stop := range s.Reading {
		err = errors.Join(err, stop(reading))
	}
	if s.Spans != nil {
		headStart, cancel := shorten(all, func(left time.Duration) time.Duration { return left / 4 })
		defer cancel()
		err = errors.Join(err, s.Spans(headStart))
	}
	return errors.Join(err, s.Metrics(all))
}

// shorten returns a context that has a part of the time left in ctx. If that has no deadline, it has none.
func shorten(ctx context.Context, part func(left time.Duration) time.Duration) (context.Context, context.CancelFunc) {
	deadline, isBounded := ctx.Deadline()
	if !isBounded {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, part(time.Until(deadline)))
}

// Within returns the result of work, which may hang in code that is not ours.
// If ctx ends first, it waits for a moment more, and then leaves the work behind and returns the context's error.
func Within(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(grace):
		return ctx.Err()
	}
}

// Do is [Within] for work that has no result.
func Do(ctx context.Context, work func()) error {
	return Within(ctx, func() error {
		work()
		return nil
	})
}
