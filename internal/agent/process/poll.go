package process

import (
	"context"
	"time"
)

// Start takes the first sample. Until [Monitor.Finish], it takes those that are due between the pipeline's collections.
func (m *Monitor) Start() {
	m.sample()
	var ctx context.Context
	ctx, m.stopPolling = context.WithCancel(context.Background())
	m.polling.Go(func() { m.poll(ctx) })
}

// poll samples until ctx ends, or until the pipeline's collections are frequent enough.
func (m *Monitor) poll(ctx context.Context) {
	for began, sampleTime := time.Now(), time.Millisecond; ; {
		pause := min(m.pause(time.Since(began), sampleTime), m.output.Interval)
		if m.output.Collects && pause == m.output.Interval || !sleep(ctx, pause) {
			return
		}
		before := time.Now()
		m.sample()
		sampleTime = min(time.Since(before), 2*sampleTime) // One sample that was descheduled does not predict the next.
	}
}

// pause returns the time until the next sample, given the Monitor's age and the time that a sample takes.
//
// A program that was just started is sampled often, since it may end before the first collection, and nothing can be
// read of it after that. So is a family whose waits are sampled, since those count only once a lock has been found.
// That takes up to a twentieth of a core at first, then a hundredth, and after a minute a thousandth.
func (m *Monitor) pause(age, sampleTime time.Duration) time.Duration {
	seeksLocks := m.config.Waits && m.isFamily()
	if !m.config.IsParent && !seeksLocks {
		return m.output.Interval
	}
	pause := max(20*time.Millisecond, age/10)
	if seeksLocks || !m.output.Collects {
		pause = min(pause, time.Second)
	}
	switch {
	case age < 3*time.Second:
		return max(pause, 20*sampleTime)
	case age < time.Minute:
		return max(pause, 100*sampleTime)
	}
	return max(pause, 1000*sampleTime)
}

// Await returns when ctx ends, or when the given PIDs and their descendants all have.
// Between samples it checks only that one of them is alive.
func (m *Monitor) Await(ctx context.Context) {
	if !m.isFamily() {
		<-ctx.Done()
		return
	}
	for {
		members := m.latestMembers()
		if len(members) == 0 || !sleep(ctx, min(m.output.Interval, time.Second)) {
			return
		}
		if m.config.Host.hasEnded(members[0].identity) {
			m.sample()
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
