package benchmarks

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelstatsgo/otelstats-go/sampler"
)

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // this clock always exists
	return time.Duration(now.Nano())
}

// BenchmarkFullTracer gives the slowest Track of a full tracer after a garbage collection, beside the time of a whole sweep.
// One is by the CPU clock with Track sweeping alone, and one by the wall clock while a snapshot sweeps too.
func BenchmarkFullTracer(b *testing.B) {
	type object [8]int64
	const capacity, calls = 1 << 20, 10_000
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	tracer := sampler.NewTracer[object](sampler.TracerConfig{MaxObjects: capacity})
	defer tracer.Close()
	live := make([]*object, capacity+1)
	for i := range live {
		live[i] = new(object)
		tracer.Track(live[i], 0)
	}
	slowest := func(clock func() time.Duration) (worst time.Duration) {
		for range calls {
			start := clock()
			tracer.Track(live[capacity], 0)
			worst = max(worst, clock()-start)
		}
		return worst
	}
	began := time.Now()
	wall := func() time.Duration { return time.Since(began) }
	var alone, beside, sweep time.Duration
	for range b.N {
		runtime.GC()
		alone = max(alone, slowest(threadCPU))

		runtime.GC()
		var snapshot sync.WaitGroup
		snapshot.Go(func() { tracer.Snapshot() })
		beside = max(beside, slowest(wall))
		snapshot.Wait()

		runtime.GC()
		start := threadCPU()
		tracer.Snapshot()
		sweep = max(sweep, threadCPU()-start)
	}
	runtime.KeepAlive(live)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(alone), "worst-cpu-ns")
	b.ReportMetric(float64(beside), "worst-wall-ns")
	b.ReportMetric(float64(sweep), "sweep-ns")
}
