package benchmarks

import (
	"context"
	"flag"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/benchmarks/load"
	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

var soak = flag.Duration("soak", 0, "run TestSoak for this long")

// TestSoak keeps every source busy, with names, recorders and buffers that come and go, and monitors the heap.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("run make soak")
	}
	if !otelstats.Hooked() {
		t.Fatal("the soak needs an instrumented build")
	}
	const interval = time.Second
	sdk := load.Start(t, otelstats.WithInterval(interval),
		otelstats.WithHeapProfile(), otelstats.WithMutexProfile(100), otelstats.WithProcessJIT("self"))
	spans := otelstats.WrapTracerProvider(sdk.Tracers).Tracer("soak")

	ctx, stop := context.WithCancel(t.Context())
	var (
		workers  sync.WaitGroup
		requests atomic.Int64
		hot      lockwait.RWMutex
		plain    sync.Mutex
	)
	objects := sampler.NewTracer[[256]byte](sampler.TracerConfig{})
	defer objects.Close()
	for range 8 {
		workers.Go(func() {
			for ctx.Err() == nil {
				name := "vm" + strconv.FormatInt(requests.Load(), 10)
				vm := jitmetrics.NewRecorder(name)
				buffer, _ := sampler.NewBuffer(sampler.Config{Name: name, Size: 256})
				tracer := sampler.NewTracer[[256]byte](sampler.TracerConfig{Name: name, MaxObjects: 100})
				tracer.Track(new([256]byte), 0)
				for range 100 {
					request, span := spans.Start(ctx, "request")
					hot.LockTraced(request)
					time.Sleep(100 * time.Microsecond)
					hot.Unlock()
					lockwait.Record(request, lockwait.Wait{Name: strconv.FormatInt(requests.Add(1), 10), Duration: time.Microsecond})
					_, compilation := vm.StartTraced(request, "f")
					compilation.End(jitmetrics.Size{Code: 4096}).Free()
					buffer.Thread(0).WriteStack(0)
					objects.TrackTraced(request, new([256]byte), 0)
					span.End()
				}
				buffer.Drain(func(sampler.Sample) {})
				buffer.Close()
				tracer.Close()
				vm.Close()
			}
		})
	}

	for range 2 {
		workers.Go(func() { relay(ctx, spans, &plain) })
	}

	// Each reading is the least of ten, spread over the phases of the export interval, since an export in flight takes memory.
	read := func() (heap uint64, goroutines int) {
		heap, goroutines = 1<<63, 1<<30
		for range 10 {
			time.Sleep((*soak / 100).Truncate(interval) + interval/10)
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // The SDK keeps its last export in a sync.Pool, which outlasts one collection.
			runtime.ReadMemStats(&stats)
			heap, goroutines = min(heap, stats.HeapAlloc), min(goroutines, runtime.NumGoroutine())
		}
		t.Logf("%8d requests, %.1f MB of heap, %d goroutines", requests.Load(), float64(heap)/1e6, goroutines)
		return heap, goroutines
	}
	var warmHeap uint64
	var warmGoroutines int
	for range 5 {
		heap, goroutines := read()
		warmHeap, warmGoroutines = max(warmHeap, heap), max(warmGoroutines, goroutines)
	}
	for range 4 {
		read()
	}
	if heap, goroutines := read(); heap > warmHeap*11/10 || goroutines > warmGoroutines+2 {
		t.Error("the heap or the goroutines grow")
	}
	stop()
	workers.Wait()
}

// relay runs jobs until ctx ends. Each starts the next as its child before it ends, and waits for a lock.
func relay(ctx context.Context, tracer trace.Tracer, lock *sync.Mutex) {
	_, job := tracer.Start(ctx, "job")
	for ctx.Err() == nil {
		_, next := tracer.Start(trace.ContextWithSpan(ctx, job), "job")
		job.End()
		job = next
		lock.Lock()
		time.Sleep(100 * time.Microsecond)
		lock.Unlock()
	}
	job.End()
}
