package benchmarks

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/sampler"
)

const (
	depth = 32
	batch = 100 // samples that fit in each thread's space, and in the first-level cache, where a copy is fastest
)

// A store has space for each thread. fill writes a batch to it, and empty makes room for the next.
type store struct {
	fill  func(thread int, frames []uintptr)
	empty func()
}

// timeWrites reports the time of one write, on one of several threads that all write at once.
// Emptying is the reader's work, and is not timed.
func timeWrites(b *testing.B, threads int, s store) {
	spent := make([]time.Duration, threads)
	batches := b.N/batch + 1
	var all sync.WaitGroup
	for thread := range threads {
		all.Go(func() {
			frames := make([]uintptr, depth)
			for range batches {
				start := time.Now()
				s.fill(thread, frames)
				spent[thread] += time.Since(start)
				s.empty()
			}
		})
	}
	all.Wait()
	var total time.Duration
	for _, d := range spent {
		total += d
	}
	b.ReportMetric(float64(total)/float64(threads*batches*batch), "ns/op")
}

func BenchmarkWrite(b *testing.B) {
	for _, threads := range []int{1, 2} {
		run := func(name string, s store) {
			b.Run(fmt.Sprintf("threads=%d/impl=%s", threads, name), func(b *testing.B) { timeWrites(b, threads, s) })
		}
		plain := [2][]uintptr{make([]uintptr, batch*depth), make([]uintptr, batch*depth)}
		run("copy", store{func(thread int, frames []uintptr) {
			for i := range batch {
				copy(plain[thread][i*depth:], frames)
			}
		}, func() {}})

		buffer, err := sampler.NewBuffer(sampler.Config{Threads: threads, Size: batch * (depth + 1)})
		if err != nil {
			b.Fatal(err)
		}
		run("otelstats", store{func(thread int, frames []uintptr) {
			t := buffer.Thread(thread)
			for range batch {
				if !t.Write(frames) {
					b.Error("a sample was dropped")
				}
			}
		}, func() { buffer.Drain(func(sampler.Sample) {}) }})
		buffer.Close()

		var mu sync.Mutex
		shared := make([]uintptr, 0, 2*batch*depth)
		run("shared-slice", store{func(_ int, frames []uintptr) {
			for range batch {
				mu.Lock()
				shared = append(shared, frames...)
				mu.Unlock()
			}
		}, func() {
			mu.Lock()
			defer mu.Unlock()
			shared = shared[:0]
		}})
	}
}

// BenchmarkTrack gives the time and the heap that each live object costs, beside allocating it and taking its stack.
func BenchmarkTrack(b *testing.B) {
	type object [8]int64
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc + stats.OtherSys) // weak pointers keep a record outside the heap
	}
	for _, count := range []int{100_000, 1_000_000} {
		for _, impl := range []string{"callers", "otelstats"} {
			b.Run(fmt.Sprintf("objects=%d/impl=%s", count, impl), func(b *testing.B) {
				var spent time.Duration
				var grown float64
				for range b.N {
					live, tracer := make([]*object, count), sampler.NewTracer[object](sampler.TracerConfig{})
					before, start := heap(), time.Now()
					for i := range live {
						if live[i] = new(object); impl == "otelstats" {
							tracer.Track(live[i], 0)
						} else {
							var stack [128]uintptr
							runtime.Callers(1, stack[:])
						}
					}
					spent, grown = spent+time.Since(start), max(grown, heap()-before)
					tracer.Close()
					runtime.KeepAlive(live)
				}
				b.ReportMetric(float64(spent)/float64(b.N*count), "ns/op")
				b.ReportMetric(grown/float64(count), "live-B/object")
			})
		}
	}
}
