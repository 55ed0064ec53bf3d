package sampler

import (
	"cmp"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

const (
	wordSize = bits.UintSize / 8

	defaultSize  = 1 << 16
	defaultDelay = 10 * time.Millisecond
	// defaultMaxBytes is 1 GiB, or 128 MiB where the address space has 32 bits.
	defaultMaxBytes = 128 << 20 << (bits.UintSize / 64 * 3)

	maxThreads = 1 << 16
	minSize    = 2       // a length and one frame
	maxSize    = 1 << 28 // so that its bytes fit an int, and twice it a cursor
)

// Config describes a [Buffer]. A field that is zero takes its default.
type Config struct {
	// Name is the sampler.name of the buffer's metrics. Buffers with one name are summed.
	// The 256 largest open buffers have their own series of current values, and the first 256 to report
	// have their own counters. The rest are summed as "_OTHER".
	Name string
	// Threads is the number of writers, each with its own space. The default is 1, the limit 65,536.
	Threads int
	// Size is the number of instruction pointers that each thread can hold. A sample takes one
	// more than it has frames. The default is 65,536.
	Size int
	// Delay is the time between samples. The Buffer only carries it for the profiler. The default is 10 ms.
	Delay time.Duration
	// MaxBytes limits the memory of all threads. The default is 1 GiB, or 128 MiB on 32-bit platforms.
	MaxBytes int64
}

// A Buffer holds stack samples, in separate space for each thread. Its methods are safe for concurrent use.
// A nil Buffer stores nothing, and its threads are nil too.
type Buffer struct {
	config  Config
	delay   atomic.Int64
	threads []Thread
	peak    peak // of the utilization
	stop    func()
	closed  atomic.Bool // set once stop has returned

	reporting sync.Mutex
	reporter  *emit.BufferReporter
	reported  Stats // guarded by reporting; what the metrics have been given

	draining sync.Mutex
	joined   []uintptr // guarded by draining; a sample that wrapped around
}

// NewBuffer returns a Buffer that exports the sampler.* metrics until it is closed.
// A thread's space is allocated when it first writes.
//
// If Size for each thread would pass MaxBytes, every thread gets an equal share of MaxBytes.
// [Buffer.Capacity] reports that, and a warning goes to [otel.Handle].
func NewBuffer(c Config) (*Buffer, error) {
	c.Name = strings.Clone(c.Name) // It may be a substring of a long text.
	if c.Threads < 0 || c.Size < 0 || c.Delay < 0 || c.MaxBytes < 0 {
		return nil, fmt.Errorf("sampler: negative value in %+v", c)
	}
	c.Threads, c.Size = cmp.Or(c.Threads, 1), cmp.Or(c.Size, defaultSize)
	c.Delay, c.MaxBytes = cmp.Or(c.Delay, defaultDelay), cmp.Or(c.MaxBytes, defaultMaxBytes)
	if c.Threads > maxThreads {
		return nil, fmt.Errorf("sampler: %d threads, but the limit is %d", c.Threads, maxThreads)
	}
	size := min(int64(c.Size), c.MaxBytes/wordSize/int64(c.Threads), maxSize)
	if size < minSize {
		return nil, fmt.Errorf("sampler: not even one sample fits with Size %d, Threads %d and MaxBytes %d",
			c.Size, c.Threads, c.MaxBytes)
	}
	if size < int64(c.Size) {
		otel.Handle(fmt.Errorf("sampler: buffer %q is reduced from %d to %d instruction pointers "+
			"per thread to fit its memory limit", c.Name, c.Size, size))
	}

	b := &Buffer{config: c, threads: make([]Thread, c.Threads)}
	b.delay.Store(int64(c.Delay))
	for i := range b.threads {
		b.threads[i].buffer, b.threads[i].size = b, uint32(size)
	}
	b.reporter = emit.NewBufferReporter(c.Name)
	b.stop = emit.Sources.Add(b.observe)
	return b, nil
}

// Config returns the configuration as it was given, with the defaults filled in and the current delay.
// Passing it to [NewBuffer] gives an equal Buffer.
func (b *Buffer) Config() Config {
	if b == nil {
		return Config{}
	}
	c := b.config
	c.Delay = time.Duration(b.delay.Load())
	return c
}

// SetDelay changes the delay and nothing else. A value that is not positive stands for the default.
func (b *Buffer) SetDelay(d time.Duration) {
	if b != nil {
		b.delay.Store(int64(cmp.Or(max(d, 0), defaultDelay)))
	}
}

// Capacity returns the number of instruction pointers that each thread can hold,
// and whether that is less than the configuration asked for.
func (b *Buffer) Capacity() (perThread int, reduced bool) {
	if b == nil || len(b.threads) == 0 {
		return 0, false
	}
	perThread = int(b.threads[0].size)
	return perThread, perThread < b.config.Size
}

// Thread returns the writer with index i. It panics unless 0 <= i < Config.Threads.
func (b *Buffer) Thread(i int) *Thread {
	if b == nil {
		return nil
	}
	return &b.threads[i]
}

// Write is like [Thread.Write] for any goroutine. It uses any thread that has space and is not being written,
// and drops and counts the sample if there is none. So set Config.Threads to the number of goroutines that
// can write at once, such as GOMAXPROCS. A thread's own writer drops its sample if Write is using that thread.
func (b *Buffer) Write(frames []uintptr) bool { return b.write(frames, guestSample) }

var unwinders = sync.Pool{New: func() any { return new(callsite.Unwinder) }}

// WriteStack is like [Thread.WriteStack] for any goroutine. It chooses a thread as [Buffer.Write] does.
func (b *Buffer) WriteStack(skip int) bool {
	if b == nil {
		return false
	}
	u := unwinders.Get().(*callsite.Unwinder)
	defer unwinders.Put(u)
	return b.write(u.Callers(withOwnFrame(skip)), goSample)
}

func (b *Buffer) write(frames []uintptr, kind uintptr) bool {
	if b == nil || len(b.threads) == 0 {
		return false
	}
	// A random start fills the threads evenly, so that one is full only when the buffer nearly is.
	first := rand.IntN(len(b.threads))
	for i := range b.threads {
		if t := &b.threads[(first+i)%len(b.threads)]; t.store(frames, kind) {
			return t.finish(true)
		}
	}
	return b.threads[first].finish(false)
}

// A Sample is one stack.
type Sample struct {
	// Thread is the index of its writer.
	Thread int
	// Frames lists its instruction pointers, innermost first.
	Frames []uintptr
	// Go reports whether it came from [Thread.WriteStack] or [Buffer.WriteStack].
	Go bool
}

// Drain removes the stored samples and passes each to use, every thread's in order.
// Writers continue meanwhile. A sample's Frames are valid only until use returns, and use must not call Drain.
func (b *Buffer) Drain(use func(Sample)) {
	if b == nil {
		return
	}
	b.draining.Lock()
	defer b.draining.Unlock()
	for i := range b.threads {
		b.threads[i].drain(i, &b.joined, use)
	}
}

// Stats returns the buffer's current metrics.
func (b *Buffer) Stats() Stats {
	var s Stats
	if b == nil {
		return s
	}
	for i := range b.threads {
		b.threads[i].addTo(&s)
	}
	return s
}

// Close ends the series of the buffer's space. Its counts of samples stay, and a new Buffer
// of that name continues them. Samples can still be drained. Later writes are counted too, but are slow.
func (b *Buffer) Close() {
	if b != nil && b.stop != nil {
		b.stop()
		b.closed.Store(true)
		b.reportLateSamples()
	}
}

// observe is the buffer's [metrics.Source].
func (b *Buffer) observe(ps *metrics.Points) {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	b.reported = b.Stats()
	b.reporter.ObserveWithPeak(ps, emit.BufferStats(b.reported), b.peak.add(b.reported.Utilization))
}

// reportLateSamples adds to the metrics the samples that came after a closed buffer's last report.
func (b *Buffer) reportLateSamples() {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	before := b.reported
	b.reported = b.Stats()
	stored, dropped := b.reported.Stored-before.Stored, b.reported.Dropped-before.Dropped
	if stored > 0 || dropped > 0 { // A source that is removed at once adds its counts to the final ones.
		late := emit.NewBufferReporter(b.config.Name)
		remove := emit.Sources.Add(func(ps *metrics.Points) { late.ObserveSamples(ps, stored, dropped) })
		remove()
	}
}
