package benchmarks

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/sasha-s/go-deadlock"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/lockwait"
)

// histogramMutex is the wrapper that people write for metrics: it times every acquisition.
type histogramMutex struct {
	sync.Mutex
	waits metric.Float64Histogram
	attrs []metric.RecordOption
}

func newHistogramMutex(b *testing.B, s sdk) *histogramMutex {
	waits, err := s.meter.Float64Histogram("wait")
	if err != nil {
		b.Fatal(err)
	}
	return &histogramMutex{waits: waits, attrs: []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attribute.String("lock", "peer")))}}
}

func (m *histogramMutex) Lock() {
	start := time.Now()
	m.Mutex.Lock()
	m.waits.Record(context.Background(), time.Since(start).Seconds(), m.attrs...)
}

// spanMutex is the wrapper that people write for traces: a span for every acquisition.
type spanMutex struct {
	sync.Mutex
	ctx    context.Context
	tracer trace.Tracer
}

func (m *spanMutex) Lock() {
	_, span := m.tracer.Start(m.ctx, "lock")
	m.Mutex.Lock()
	span.End()
}

type tracedMutex struct {
	lockwait.Mutex
	ctx context.Context
}

func (m *tracedMutex) Lock() { m.LockTraced(m.ctx) }

type contender struct {
	name string
	lock sync.Locker
}

func peers(b *testing.B, s sdk) []contender {
	return []contender{{"go-deadlock", new(deadlock.Mutex)}, {"histogram", newHistogramMutex(b, s)}, {"span", &spanMutex{ctx: s.ctx, tracer: s.tracer}}}
}

// The uncontended loops are spelled out, since a call through an interface would keep sync from being inlined.

func BenchmarkLock(b *testing.B) {
	s := startPlugin(b)
	b.Run("impl=sync", func(b *testing.B) {
		var m sync.Mutex
		for range b.N {
			m.Lock()
			m.Unlock() //nolint:staticcheck // the empty section is the point
		}
	})
	b.Run("impl=otelstats", func(b *testing.B) {
		var m lockwait.Mutex
		for range b.N {
			m.Lock()
			m.Unlock() //nolint:staticcheck // the empty section is the point
		}
	})
	b.Run("impl=otelstats-traced", func(b *testing.B) {
		var m lockwait.Mutex
		for range b.N {
			m.LockTraced(s.ctx)
			m.Unlock()
		}
	})
	for _, peer := range peers(b, s) {
		b.Run("impl="+peer.name, func(b *testing.B) {
			for range b.N {
				peer.lock.Lock()
				peer.lock.Unlock() //nolint:staticcheck // the empty section is the point
			}
		})
	}
}

func BenchmarkRLock(b *testing.B) {
	s := startPlugin(b)
	b.Run("impl=sync", func(b *testing.B) {
		var m sync.RWMutex
		for range b.N {
			m.RLock()
			m.RUnlock() //nolint:staticcheck // the empty section is the point
		}
	})
	b.Run("impl=otelstats", func(b *testing.B) {
		var m lockwait.RWMutex
		for range b.N {
			m.RLock()
			m.RUnlock() //nolint:staticcheck // the empty section is the point
		}
	})
	b.Run("impl=otelstats-traced", func(b *testing.B) {
		var m lockwait.RWMutex
		for range b.N {
			m.RLockTraced(s.ctx)
			m.RUnlock()
		}
	})
	b.Run("impl=go-deadlock", func(b *testing.B) {
		var m deadlock.RWMutex
		for range b.N {
			m.RLock()
			m.RUnlock() //nolint:staticcheck // the empty section is the point
		}
	})
}

func BenchmarkParallelReaders(b *testing.B) {
	startPlugin(b)
	b.Run("impl=sync", func(b *testing.B) {
		var m sync.RWMutex
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				m.RLock()
				m.RUnlock() //nolint:staticcheck // the empty section is the point
			}
		})
	})
	b.Run("impl=otelstats", func(b *testing.B) {
		var m lockwait.RWMutex
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				m.RLock()
				m.RUnlock() //nolint:staticcheck // the empty section is the point
			}
		})
	})
}

//go:noinline
func spin(rounds int) {
	var x uint64
	for i := range uint64(rounds) {
		x = x*6364136223846793005 + i
	}
	runtime.KeepAlive(x)
}

// roundsIn200ns calibrates spin.
var roundsIn200ns = sync.OnceValue(func() int {
	const rounds = 1 << 20
	best := time.Hour
	for range 20 {
		start := time.Now()
		spin(rounds)
		best = min(best, time.Since(start))
	}
	return int(200 * rounds / best.Nanoseconds())
})

// BenchmarkContended works for 200 ns inside the lock, and for 200 ns outside it.
func BenchmarkContended(b *testing.B) {
	s, rounds := startPlugin(b), roundsIn200ns()
	for _, goroutines := range []int{8, 64} {
		ours := []contender{{"sync", new(sync.Mutex)}, {"otelstats", new(lockwait.Mutex)}, {"otelstats-traced", &tracedMutex{ctx: s.ctx}}}
		for _, c := range append(ours, peers(b, s)...) {
			b.Run(fmt.Sprintf("case=%d,goroutines/impl=%s", goroutines, c.name), func(b *testing.B) {
				var all sync.WaitGroup
				for g := range goroutines {
					all.Go(func() {
						for i := g; i < b.N; i += goroutines {
							c.lock.Lock()
							spin(rounds)
							c.lock.Unlock()
							spin(rounds)
						}
					})
				}
				all.Wait()
			})
		}
	}
}
