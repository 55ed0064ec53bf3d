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

// Await returns when ctx ends, or when the given processes and their descendants all have.
// Between samples it checks only that one is alive. It expects that there has been a sample.
func (w *Watcher) Await(ctx context.Context, s Schedule) {
	pause := s.Interval
	if w.family != nil {
		pause = min(pause, time.Second)
	}
	for sampled := time.Now(); ; {
		witness, found := w.anyMember()
		if !found && w.family != nil || !sleep(ctx, pause) {
			return
		}
		if w.family != nil && w.hasEnded(witness) || !s.Exporting && time.Since(sampled) >= s.Interval {
			sampled = time.Now()
			w.Sample()
		}
	}
}

// anyMember returns a process that was alive at the latest sample, if one was.
func (w *Watcher) anyMember() (id identity, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.members) == 0 {
		return id, false
	}
	return w.members[0].identity, true
}

func (w *Watcher) hasEnded(id identity) bool {
	now, err := w.config.Host.status(id.pid)
	return err != nil || now.zombie || now.identity != id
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
