package sampler_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/pprof/profile"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

const word = bits.UintSize / 8

func newBuffer(t *testing.T, c sampler.Config) *sampler.Buffer {
	t.Helper()
	b, err := sampler.NewBuffer(c)
	fixture.Check(t, err)
	t.Cleanup(b.Close)
	return b
}

// unique returns a name that no other run of the test has used, since closed series are reported once more.
func unique(t *testing.T) string { return fmt.Sprint(t.Name(), time.Now().UnixNano()) }

func TestThreadsAreAppliedOnceAndDelayChangesNothingElse(t *testing.T) {
	want := sampler.Config{Name: "vm", Threads: 4, Size: 1000, Delay: time.Millisecond, MaxBytes: 1 << 20}
	b := newBuffer(t, want)
	for range 3 {
		fixture.Equal(t, "config", b.Config(), want)
		fixture.Equal(t, "limit", b.Stats().Limit, 4*1000*word)
		want.Delay *= 2
		b.SetDelay(want.Delay)
		b = newBuffer(t, b.Config())
	}
	if size, reduced := b.Capacity(); size != 1000 || reduced {
		t.Errorf("capacity: got %d, %v", size, reduced)
	}
}

func TestBudget(t *testing.T) {
	warnings := enginetest.Warnings(t)
	budget := map[int]int64{32: 128 << 20, 64: 1 << 30}[bits.UintSize]
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	b := newBuffer(t, sampler.Config{Name: "huge", Threads: 128, Size: math.MaxInt})
	runtime.ReadMemStats(&after)
	if size, reduced := b.Capacity(); int64(size) != budget/128/word || !reduced {
		t.Errorf("capacity: got %d, %v", size, reduced)
	}
	fixture.Equal(t, "limit", b.Stats().Limit, budget)
	fixture.Equal(t, "size as given", b.Config().Size, math.MaxInt)
	fixture.Contains(t, warnings(), `"huge" is reduced`)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<17 {
		t.Errorf("128 idle threads took %d bytes", used)
	}
	fixture.Equal(t, "the largest limit", newBuffer(t, sampler.Config{Threads: 1 << 16, Size: math.MaxInt, MaxBytes: math.MaxInt64}).Stats().Limit, word<<44)
}

func TestBadConfig(t *testing.T) {
	for _, c := range []sampler.Config{{Threads: -1}, {Size: -1}, {Delay: -1}, {MaxBytes: -1}, {Size: 1}, {Threads: math.MaxInt}, {Threads: 100, MaxBytes: 100}} {
		if _, err := sampler.NewBuffer(c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

func TestRingAgreesWithAQueue(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for size := 2; size < 40; size++ {
		b := newBuffer(t, sampler.Config{Size: size})
		var queue [][]uintptr
		used := 0
		for range 500 {
			frames := make([]uintptr, random.IntN(size+2))
			for i := range frames {
				frames[i] = uintptr(random.Uint32N(3)) // zeros too
			}
			fits := used+len(frames)+1 <= size
			fixture.Equal(t, "stored", b.Thread(0).Write(frames), fits)
			if fits {
				queue, used = append(queue, frames), used+len(frames)+1
			}
			fixture.Equal(t, "usage", b.Stats().Usage, int64(used*word))
			if random.IntN(3) == 0 {
				var got [][]uintptr
				b.Drain(func(s sampler.Sample) { got = append(got, append([]uintptr{}, s.Frames...)) })
				fixture.Equal(t, "drained", got, queue)
				queue, used = nil, 0
			}
		}
	}
}

func TestConcurrentSafeAndExact(t *testing.T) {
	const threads, offered = 3, 50_000
	b := newBuffer(t, sampler.Config{Threads: threads, Size: 257})
	var writers sync.WaitGroup
	for i := range threads {
		writers.Go(func() {
			for n := range uintptr(offered) {
				if !b.Thread(i).Write(slices.Repeat([]uintptr{n + 1}, int(n%9)+1)) {
					runtime.Gosched()
				}
			}
		})
	}
	var drained int64
	var last [threads]uintptr
	check := func(s sampler.Sample) {
		n := s.Frames[0]
		if n <= last[s.Thread] || !slices.Equal(s.Frames, slices.Repeat([]uintptr{n}, int((n-1)%9)+1)) {
			t.Fatalf("after %d came %v", last[s.Thread], s.Frames)
		}
		last[s.Thread], drained = n, drained+1
	}
	for s := b.Stats(); s.Stored+s.Dropped < threads*offered; s = b.Stats() {
		b.Drain(check)
		runtime.Gosched()
	}
	writers.Wait()
	b.Drain(check)
	s := b.Stats()
	fixture.Equal(t, "stored, dropped and usage", []int64{s.Stored, s.Dropped, s.Usage}, []int64{drained, threads*offered - drained, 0})
}

func TestWritesDoNotAllocate(t *testing.T) {
	thread, frames := newBuffer(t, sampler.Config{}).Thread(0), make([]uintptr, 32)
	fixture.Equal(t, "allocations", testing.AllocsPerRun(100, func() { thread.Write(frames); thread.WriteStack(0) }), 0)
}

func TestBufferMetrics(t *testing.T) {
	sdk, name := plugintest.Register(t), unique(t)
	b := newBuffer(t, sampler.Config{Name: name, Threads: 2, Size: 10})
	read := func() []float64 {
		ps, is := sdk.Collect(), "sampler.name="+name
		return []float64{
			ps.Value("sampler.buffer.limit", is) / word, ps.Value("sampler.buffer.usage", is) / word, ps.Value("sampler.buffer.utilization", is),
			ps.Value("sampler.buffer.full", is), ps.Value("sampler.samples", is, "sampler.outcome=stored"), ps.Value("sampler.samples", is, "sampler.outcome=dropped"),
		}
	}
	for range 3 {
		b.Thread(0).Write([]uintptr{1, 2, 3})
	}
	b.Thread(1).Write(make([]uintptr, 10)) // can never fit, and so does not make it full
	fixture.Equal(t, "full short of capacity", read(), []float64{20, 8, 0.8, 1, 2, 2})
	b.Drain(func(sampler.Sample) {})
	fixture.Equal(t, "drained", read(), []float64{20, 0, 0, 0, 2, 2})
	b.Close()
	fixture.Equal(t, "samples once closed", read()[4:], []float64{2, 2})
	fixture.Equal(t, "the limit once closed", len(sdk.Collect().Find("sampler.buffer.limit", "sampler.name="+name)), 0)
}

func TestAnyGoroutineUsesAllThreads(t *testing.T) {
	b := newBuffer(t, sampler.Config{Threads: 3, Size: 8})
	b.Thread(1).Write([]uintptr{1, 2, 3})
	for i := range 7 {
		fixture.Equal(t, "stored", b.Write([]uintptr{1, 2, 3}), i < 5)
	}
	s := b.Stats()
	fixture.Equal(t, "stored and dropped", []int64{s.Stored, s.Dropped}, []int64{6, 2})
	for _, empty := range []*sampler.Buffer{nil, {}} {
		fixture.Equal(t, "stored with no threads", empty.Write(nil) || empty.WriteStack(0), false)
	}
}

func TestWritersOfBothKindsAreCountedAcrossClose(t *testing.T) {
	const writers, offered = 4, 3000
	sdk, name := plugintest.Register(t), unique(t)
	b := newBuffer(t, sampler.Config{Name: name, Threads: 2, Size: 257})
	var all sync.WaitGroup
	var stored atomic.Int64
	for _, write := range [writers]func([]uintptr) bool{b.Thread(0).Write, b.Write, b.Write, b.Write} {
		all.Go(func() {
			for n := range uintptr(offered) {
				if write(slices.Repeat([]uintptr{n}, int(n%9)+1)) {
					stored.Add(1)
				} else {
					runtime.Gosched()
				}
				if n == offered*9/10 {
					b.Close()
				}
			}
		})
	}
	var drained int64
	check := func(s sampler.Sample) {
		if n := s.Frames[0]; !slices.Equal(s.Frames, slices.Repeat([]uintptr{n}, int(n%9)+1)) {
			t.Fatalf("got %v", s.Frames)
		}
		drained++
	}
	for s := b.Stats(); s.Stored+s.Dropped < writers*offered; s = b.Stats() {
		b.Drain(check)
		runtime.Gosched()
	}
	all.Wait()
	b.Drain(check)
	fixture.Equal(t, "drained", drained, stored.Load())
	points := sdk.Collect()
	for outcome, want := range map[string]int64{"stored": drained, "dropped": writers*offered - drained} {
		fixture.Equal(t, outcome, points.Value("sampler.samples", "sampler.name="+name, "sampler.outcome="+outcome), float64(want))
	}
}

func TestWriteStackHasTheFramesOfCallers(t *testing.T) {
	b := newBuffer(t, sampler.Config{})
	for _, write := range []func(int) bool{b.WriteStack, b.Thread(0).WriteStack} {
		for _, skip := range []int{-1, 0, 1, 2, 3, math.MaxInt} {
			var want, got []string
			pcs := make([]uintptr, 8)
			for _, pc := range pcs[:runtime.Callers(min(max(skip, 0), 100)+1, pcs)] {
				want = append(want, runtime.FuncForPC(pc-1).Name())
			}
			write(skip)
			b.Drain(func(s sampler.Sample) {
				fixture.Equal(t, "a Go stack", s.Go, true)
				for _, pc := range s.Frames {
					got = append(got, runtime.FuncForPC(pc-1).Name())
				}
			})
			fixture.Equal(t, fmt.Sprint("skip ", skip), got, want)
		}
	}
}

func TestPeakUtilizationOutlastsADrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sdk, name := plugintest.Register(t), unique(t)
		b := newBuffer(t, sampler.Config{Name: name, Size: 400})
		write := func(samples int) {
			for range samples {
				b.Write([]uintptr{1, 2, 3})
			}
		}
		peakAfter := func(d time.Duration) float64 {
			time.Sleep(d)
			return sdk.Collect().Value("sampler.buffer.peak_utilization", "sampler.name="+name)
		}
		write(200)
		b.Drain(func(sampler.Sample) {})
		fixture.Equal(t, "after a drain", peakAfter(0), 1)
		fixture.Equal(t, "for a second reader", peakAfter(time.Minute), 1)
		write(50)
		b.Drain(func(sampler.Sample) {})
		fixture.Equal(t, "after two minutes", peakAfter(time.Minute), 1)
		fixture.Equal(t, "once the first peak has expired", peakAfter(20*time.Second), 0.5)
		write(25)
		fixture.Equal(t, "with samples that are never drained", peakAfter(time.Hour), 0.25)
	})
}

func TestObserve(t *testing.T) {
	sdk, name := plugintest.Register(t), unique(t)
	stats := sampler.Stats{Limit: 100, Usage: -1, Utilization: math.NaN(), Stored: 10, Dropped: -1}
	defer sampler.Observe(name, func() sampler.Stats { return stats })()
	points, is := sdk.Collect(), "sampler.name="+name
	fixture.Equal(t, "limit", points.Value("sampler.buffer.limit", is), 100)
	fixture.Equal(t, "unknown values", len(points.Find("sampler.buffer.usage", is))+len(points.Find("sampler.buffer.utilization", is))+len(points.Find("sampler.samples", is, "sampler.outcome=dropped")), 0)
	stats.Stored = 3
	fixture.Equal(t, "after a restart", sdk.Collect().Value("sampler.samples", is), 13)
}

// parse reads a profile with pprof's own parser, which also validates it.
func parse(t *testing.T, source io.WriterTo) *profile.Profile {
	t.Helper()
	var encoded bytes.Buffer
	_, err := source.WriteTo(&encoded)
	fixture.Check(t, err)
	p, err := profile.Parse(&encoded)
	fixture.Check(t, err)
	return p
}

// leaves sums a sample type by the innermost function.
func leaves(t *testing.T, p *profile.Profile, sampleType string) map[string]int64 {
	t.Helper()
	index, err := p.SampleIndexByName(sampleType)
	fixture.Check(t, err)
	sums := make(map[string]int64)
	for _, s := range p.Sample {
		if s.Value[index] != 0 {
			sums[path.Base(s.Location[0].Line[0].Function.Name)] += s.Value[index]
		}
	}
	return sums
}

func TestProfileOpensInPprof(t *testing.T) {
	b := newBuffer(t, sampler.Config{Threads: 2})
	b.Thread(0).WriteStack(0)
	for range 3 {
		b.Thread(1).Write([]uintptr{7, 0xbad})
	}
	p := sampler.Profile{Delay: time.Second, Symbolize: func(ip uintptr) sampler.Frame {
		return map[uintptr]sampler.Frame{7: {Function: "guest_main", File: "main.lua", Line: 3}}[ip]
	}}
	b.Drain(p.Add)
	parsed := parse(t, &p)
	want := map[string]int64{"guest_main": 3e9, "sampler_test.TestProfileOpensInPprof": 1e9}
	fixture.Equal(t, "nanoseconds", leaves(t, parsed, ""), want)
	fixture.Contains(t, parsed.String(), "0xbad", "thread:[1]")
}
