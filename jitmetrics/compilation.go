package jitmetrics

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
)

// A Compilation is one compilation in flight. Finish it with End, Fail or Cancel; only the first such call counts.
type Compilation struct {
	recorder *Recorder // nil if it records nothing
	started  time.Time
	signals  *signals // nil if no plugin was running at the start
	finished atomic.Bool
}

// signals is what a plugin needs for a compilation's span and histogram values.
type signals struct {
	plugin *emit.JITRecorder
	emit.Compilation
}

// Start records that a compilation has begun.
func (r *Recorder) Start() *Compilation {
	c := new(Compilation)
	c.start(r)
	return c
}

// StartTraced is like Start, and also starts a jit.compile span for the named function under ctx.
// Pass the returned context to LockTraced, and a wait for the compiler's lock becomes its child.
func (r *Recorder) StartTraced(ctx context.Context, function string) (context.Context, *Compilation) {
	c := new(Compilation)
	return c.startTraced(ctx, r, function), c
}

func (c *Compilation) start(r *Recorder) {
	if !r.lockIfOpen() {
		return
	}
	r.totals.active++
	r.mu.Unlock()
	c.recorder, c.started = r, time.Now()
	if plugin := emit.JIT.Load(); plugin != nil {
		c.signals = &signals{plugin, emit.Compilation{Origin: emit.OriginOf(r.key), Start: c.started}}
	}
}

func (c *Compilation) startTraced(ctx context.Context, r *Recorder, function string) context.Context {
	c.start(r)
	if c.signals == nil {
		return ctx
	}
	c.signals.Function = function
	return c.signals.plugin.StartSpan(ctx, &c.signals.Compilation)
}

// End records that the compilation produced a unit of the given size, as [Recorder.Compiled] does,
// and how long it took.
func (c *Compilation) End(size Size) *Code {
	if !c.finish() {
		return nil
	}
	elapsed := time.Since(c.started)
	bytes := c.recorder.count(elapsed, &size)
	if plugin := emit.JIT.Load(); c.signals == nil && plugin != nil && bytes > 0 {
		plugin.Size(emit.OriginOf(c.recorder.key), bytes)
	}
	if s := c.signals; s != nil {
		s.Size = bytes
		s.plugin.SizeOf(&s.Compilation)
		s.plugin.End(&s.Compilation, elapsed, nil)
	}
	return &Code{recorder: c.recorder, bytes: bytes}
}

// Fail records that the compilation produced nothing, and how long that took.
// After End or Cancel it does nothing, so it can be deferred.
//
// The error.type is the Go type of err, or of its first cause if fmt.Errorf or errors.Join has wrapped that.
// If err is nil, it is "abandoned".
func (c *Compilation) Fail(err error) {
	if !c.finish() {
		return
	}
	elapsed := time.Since(c.started)
	c.recorder.count(elapsed, nil)
	if err == nil {
		err = emit.ErrAbandoned
	}
	if s := c.signals; s != nil {
		s.plugin.End(&s.Compilation, elapsed, err)
	}
}

// Cancel records that nothing was compiled, as after a cache hit: no count, no duration and no error. The span, which
// may be the parent of a lock wait, ends as jit.skipped. After End or Fail it does nothing, so it can be deferred.
func (c *Compilation) Cancel() {
	if !c.finish() {
		return
	}
	c.recorder.count(0, nil)
	if s := c.signals; s != nil {
		s.plugin.Cancel(&s.Compilation)
	}
}

// finish reports whether this is the call that counts.
func (c *Compilation) finish() bool { return c != nil && c.recorder != nil && !c.finished.Swap(true) }
