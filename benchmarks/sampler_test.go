package benchmarks

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/benchmarks/load"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

const depth = 32

// A store has space for each thread. fill writes a batch to it, and empty makes room for the next.
type store struct {
	fill  func(thread int, frames []uintptr)
	empty func()
}

// timeWrites reports the time of one write, on one of several threads that all write at once.
// Emptying is the reader's work, and is not timed.
func timeWrites(b *testing.B, threads, batch int, s store) {
	spent := make([]time.Duration, threads)
	batches := b.N/batch + 1
	frames := make([]uintptr, depth)
	fill := func(thread int) {
		start := time.Now()
		s.fill(thread, frames)
		spent[thread] += time.Since(start)
	}
	for range batches {
		var others sync.WaitGroup
		var ready atomic.Int32
		together := func(thread int) {
			for ready.Add(1); int(ready.Load()) < threads; {
				runtime.Gosched()
			}
			fill(thread)
		}
		for thread := 1; thread < threads; thread++ {
			others.Go(func() { together(thread) })
		}
		together(0)
		others.Wait()
		s.empty()
	}
	var total time.Duration
	for _, d := range spent {
		total += d
	}
	b.ReportMetric(float64(total)/float64(threads*batches*batch), "ns/op")
}

// BenchmarkWrite fills 26 kB, which stays in the first-level cache where a copy is fastest, or 4 MB, as a profiler would.
func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct {
		name           string
		threads, batch int
	}{{"26kB", 1, 100}, {"4MB", 1, 16_000}, {"4MB,2threads", 2, 16_000}} {
		threads, batch := c.threads, c.batch
		run := func(name string, s store) {
			b.Run("case="+c.name+"/impl="+name, func(b *testing.B) { timeWrites(b, threads, batch, s) })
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

// BenchmarkWriteStack includes the time to drain the samples.
func BenchmarkWriteStack(b *testing.B) {
	const batch = 100
	for _, frames := range []int{12, 120} {
		buffer, err := sampler.NewBuffer(sampler.Config{})
		fixture.Check(b, err)
		thread := buffer.Thread(0)
		var stack [128]uintptr
		for impl, write := range map[string]func(){
			"callers":                 func() { runtime.Callers(1, stack[:]) },
			"otelstats":               func() { thread.WriteStack(0) },
			"otelstats-any-goroutine": func() { buffer.WriteStack(0) },
		} {
			b.Run(fmt.Sprintf("case=%d,frames/impl=%s", frames, impl), func(b *testing.B) {
				const otherFrames = 8 // of the benchmark and of package testing
				descend(0x5555_5555, frames-otherFrames, func() {
					written := 0
					load.Loop(b, func() {
						write()
						if written++; written%batch == 0 {
							buffer.Drain(func(sampler.Sample) {})
						}
					})
				})
			})
		}
		buffer.Close()
	}
}

func BenchmarkNewTracer(b *testing.B) {
	for _, limit := range []int{1 << 20, 10 << 20} {
		b.Run(fmt.Sprintf("case=%d,objects/impl=otelstats", limit), func(b *testing.B) {
			load.Loop(b, func() { sampler.NewTracer[int](sampler.TracerConfig{MaxObjects: limit}).Close() })
		})
	}
}

// BenchmarkTrack measures the time and the heap for each live object, beside allocating it and taking its stack.
func BenchmarkTrack(b *testing.B) {
	type object [8]int64
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, count := range []int{100_000, 1_000_000} {
		for _, impl := range []string{"callers", "otelstats"} {
			b.Run(fmt.Sprintf("case=%d,objects/impl=%s", count, impl), func(b *testing.B) {
				var spent time.Duration
				var grown float64
				for range b.N {
					live, tracer := make([]*object, count), sampler.NewTracer[object](sampler.TracerConfig{})
					before, start := heap(), time.Now()
					for i := range live {
						live[i] = new(object)
						if impl == "otelstats" {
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
