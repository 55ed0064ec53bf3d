package process

import (
	"context"
	"time"
)

// A Schedule says how often the processes are sampled.
type Schedule struct {
	Interval time.Duration
	// Exporting says that an export takes a sample at each interval, so that no other is needed that often.
	Exporting bool
}

// SampleEarly samples often at first, since a program may end before the first export, and nothing can be read
// of it after that. It slows down as the program ages, and as samples get dearer. It returns when ctx ends,
// or when exports have become the more frequent samples.
func (w *Watcher) SampleEarly(ctx context.Context, s Schedule) {
	const shortest, eager = 20 * time.Millisecond, 3 * time.Second
	began := time.Now()
	for {
		before := time.Now()
		w.Sample()
		age, cost := time.Since(began), time.Since(before)
		pause := max(shortest, age/10, 20*cost)
		if age > eager {
			pause = max(pause, 1000*cost)
		}
		if pause >= s.Interval && s.Exporting || !sleep(ctx, min(pause, s.Interval)) {
			return
		}
	}
}

// AwaitEnd returns when no process is left, or ctx ends. Between samples it checks only that one is alive.
func (w *Watcher) AwaitEnd(ctx context.Context, s Schedule) {
	w.Sample()
	sampled := time.Now()
	for {
		witness, found := w.anyAlive()
		if !found || !sleep(ctx, min(s.Interval, time.Second)) {
			return
		}
		now, err := statusOf(witness.PID)
		hasEnded := err != nil || now.zombie || now.ID != witness
		if hasEnded || !s.Exporting && time.Since(sampled) >= s.Interval {
			w.Sample()
			sampled = time.Now()
		}
	}
}

// sleep reports whether the whole time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
