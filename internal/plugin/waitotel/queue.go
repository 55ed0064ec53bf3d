package waitotel

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A lane is a part of a queue with a limit of its own, so that no kind of span displaces another.
type lane int

const (
	childLane    lane = iota // waits under sampled spans
	rootLane                 // other waits
	incidentLane             // stuck locks and retained stalls
	lanes
)

// A job creates one span or trace.
type job struct {
	lane lane
	do   func(trace.Tracer)
	// done is closed when the job has ended. Only flush creates it, since put may run inside a synctest bubble.
	done chan struct{}
}

// queues carries jobs to the tracer providers, whose samplers, processors and exporters may block or panic.
// Each provider has a queue and a goroutine while it has jobs, so that no provider delays another.
type queues struct {
	limits [lanes]int
	losses *metrics.Losses

	mu     sync.Mutex
	busy   map[any]*queue // by the provider's identity
	closed bool
}

// A queue holds the jobs for one provider. Its fields are guarded by queues.mu.
type queue struct {
	provider trace.TracerProvider
	jobs     []job // The first is running.
	lengths  [lanes]int
}

func newQueues(burst int, losses *metrics.Losses) *queues {
	// The sampler sees a root only here, and may keep one in a hundred. So their lane exceeds their budget.
	const minBurst, maxBurst, minRoots, incidents = 1 << 9, 1 << 15, 1 << 13, 2 * maxRetained
	burst = min(max(burst, minBurst), maxBurst)
	return &queues{
		limits: [lanes]int{childLane: 3 * burst, rootLane: max(burst, minRoots), incidentLane: incidents},
		losses: losses,
		busy:   make(map[any]*queue),
	}
}

// put queues a job. It reports false if the lane is full, or the queues are closed.
func (qs *queues) put(provider trace.TracerProvider, lane lane, do func(trace.Tracer)) bool {
	key := identity(provider)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	q := qs.busy[key]
	switch {
	case qs.closed:
		return false
	case q == nil:
		q = &queue{provider: provider}
		qs.busy[key] = q
		goroutine.AsOwn(func() { go qs.work(key, q) })
	case q.lengths[lane] >= qs.limits[lane]:
		return false
	}
	q.jobs = append(q.jobs, job{lane: lane, do: do})
	q.lengths[lane]++
	return true
}

func (qs *queues) work(key any, q *queue) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for len(q.jobs) > 0 {
		if j := q.jobs[0]; !qs.closed {
			qs.mu.Unlock()
			qs.run(q.provider, j)
			qs.mu.Lock()
		}
		if done := q.jobs[0].done; done != nil {
			close(done)
		}
		q.lengths[q.jobs[0].lane]--
		q.jobs[0], q.jobs = job{}, q.jobs[1:]
	}
	delete(qs.busy, key)
}

func (qs *queues) run(provider trace.TracerProvider, j job) {
	defer qs.losses.Recover(source)
	j.do(TracerOf(provider))
}

// flush waits for the jobs that are queued now for a provider, or for all providers if it is nil.
// It returns the number of those jobs that are left when ctx ends.
func (qs *queues) flush(ctx context.Context, provider trace.TracerProvider) (left int) {
	for _, done := range qs.pending(provider) {
		select {
		case <-done:
		case <-ctx.Done():
		}
		select {
		case <-done:
		default:
			left++
		}
	}
	return left
}

// pending returns the done channels of a provider's jobs.
func (qs *queues) pending(provider trace.TracerProvider) (all []chan struct{}) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, q := range qs.busy {
		if differ(q.provider, provider) {
			continue
		}
		for i := range q.jobs {
			if q.jobs[i].done == nil {
				q.jobs[i].done = make(chan struct{})
			}
			all = append(all, q.jobs[i].done)
		}
	}
	return all
}

// close discards the jobs that have not started, and rejects further ones.
func (qs *queues) close() {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.closed = true
}
