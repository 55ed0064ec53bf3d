//go:build ignore

// This file is added to package sync in an instrumented build. Patched pools reach the engine through it.
// The zero value of each type does nothing, and so does all of this while no engine runs.

package sync

import (
	"runtime"
	"sync/atomic"
)

// These mirror the interfaces in internal/plugin/wait/hook.
type (
	enginePool = interface {
		Acquire(ctx any, weight int64) engineHold
		Begin(ctx any, weight, capacity int64) engineWait
		Release(weight int64)
	}
	engineWait = interface {
		Acquire() engineHold
		End(gaveUp bool)
	}
	engineHold = interface {
		Release()
		EndsWith(done <-chan struct{})
		SetManaged(isManaged bool)
	}
	engineDial = interface {
		End()
		PassOn()
	}
	enginePools = interface {
		New(family string, origin []uintptr) enginePool
		BeginDial() engineDial
	}
)

var installedPools atomic.Pointer[enginePools]

func (otelstatsAdditions) InstallPools(pools enginePools) { installedPools.Store(&pools) }

// An OtelstatsPool is a field of a pool.
type OtelstatsPool struct {
	family string // "" if the pool is not measured
	origin []uintptr
	engine atomic.Pointer[enginePool]
}

// Init must be called before the pool is shared. The family is a role in the table of names.
func (p *OtelstatsPool) Init(family string, origin []uintptr) { p.family, p.origin = family, origin }

// OtelstatsOrigin returns the stack from its caller's caller outward. A pool is often made before the engine starts.
func OtelstatsOrigin(depth int) []uintptr {
	pcs := make([]uintptr, depth)
	return pcs[:runtime.Callers(3, pcs)]
}

// listedOrigins has the origins of the first connection pools, by family, to distinguish two pools of one name.
var listedOrigins struct {
	Mutex
	byFamily map[string][][]uintptr
}

// OtelstatsListedOrigin is OtelstatsOrigin for a pool of connections.
func OtelstatsListedOrigin(family string) []uintptr {
	const depth, maxListed = 32, 64
	origin := OtelstatsOrigin(depth)
	listedOrigins.Lock()
	defer listedOrigins.Unlock()
	if listedOrigins.byFamily == nil {
		listedOrigins.byFamily = make(map[string][][]uintptr)
	}
	if listed := listedOrigins.byFamily[family]; len(listed) < maxListed {
		listedOrigins.byFamily[family] = append(listed, origin)
	}
	return origin
}

func (otelstatsAdditions) PoolOrigins(family string) [][]uintptr {
	listedOrigins.Lock()
	defer listedOrigins.Unlock()
	return listedOrigins.byFamily[family]
}

func (p *OtelstatsPool) inEngine() enginePool {
	if known := p.engine.Load(); known != nil {
		return *known
	}
	pools := installedPools.Load()
	if pools == nil || p.family == "" {
		return nil
	}
	made := (*pools).New(p.family, p.origin)
	p.engine.CompareAndSwap(nil, &made)
	return *p.engine.Load()
}

// Acquire notes that the caller has got some weight without waiting. ctx is a context, or nil.
func (p *OtelstatsPool) Acquire(ctx any, weight int64) (h OtelstatsHold) {
	if pool := p.inEngine(); pool != nil {
		h.hold = pool.Acquire(ctx, weight)
	}
	return h
}

// Begin notes that the caller is about to wait.
func (p *OtelstatsPool) Begin(ctx any, weight, capacity int64) (w OtelstatsWait) {
	if pool := p.inEngine(); pool != nil {
		w.wait = pool.Begin(ctx, weight, capacity)
	}
	return w
}

// Release gives back weight for a pool whose callers do not keep their holds.
func (p *OtelstatsPool) Release(weight int64) {
	if pool := p.engine.Load(); pool != nil {
		(*pool).Release(weight)
	}
}

// An OtelstatsWait is a wait for a pool. Only its first end counts.
type OtelstatsWait struct{ wait engineWait }

// HasBegun is false for the zero value.
func (w OtelstatsWait) HasBegun() bool { return w.wait != nil }

// Acquire ends the wait with a hold.
func (w OtelstatsWait) Acquire() (h OtelstatsHold) {
	if w.wait != nil {
		h.hold = w.wait.Acquire()
	}
	return h
}

// End ends the wait without a hold.
func (w OtelstatsWait) End(gaveUp bool) {
	if w.wait != nil {
		w.wait.End(gaveUp)
	}
}

// An OtelstatsHold is what one caller holds of a pool.
type OtelstatsHold struct{ hold engineHold }

// Release empties h, so later calls do nothing.
func (h *OtelstatsHold) Release() {
	if hold := h.hold; hold != nil {
		h.hold = nil
		hold.Release()
	}
}

// EndsWith notes that the library releases the hold once done is closed. It takes nil for never.
func (h OtelstatsHold) EndsWith(done <-chan struct{}) {
	if h.hold != nil {
		h.hold.EndsWith(done)
	}
}

// SetManaged notes whether the library is going to release the hold, whatever the program does.
func (h OtelstatsHold) SetManaged(isManaged bool) {
	if h.hold != nil {
		h.hold.SetManaged(isManaged)
	}
}

// An OtelstatsDial is the opening of a connection. What its goroutine takes from other pools belongs to the connection.
type OtelstatsDial struct{ dial engineDial }

// OtelstatsBeginDial notes that the calling goroutine begins to open a connection.
func OtelstatsBeginDial() (d OtelstatsDial) {
	if pools := installedPools.Load(); pools != nil {
		d.dial = (*pools).BeginDial()
	}
	return d
}

// End must be called by the goroutine that has begun the dial.
func (d OtelstatsDial) End() {
	if d.dial != nil {
		d.dial.End()
	}
}

// PassOn notes that the connection is idle, or in other hands. It empties d.
func (d *OtelstatsDial) PassOn() {
	if dial := d.dial; dial != nil {
		d.dial = nil
		dial.PassOn()
	}
}

// EndAndPassOn ends a dial whose connection goes to whoever wants it.
func (d OtelstatsDial) EndAndPassOn() {
	d.End()
	d.PassOn()
}

// An OtelstatsStream is one request's claim to a stream of an HTTP/2 connection.
// It is here since Go 1.26 and 1.27 have HTTP/2 in different packages.
type OtelstatsStream struct {
	wait OtelstatsWait
	hold OtelstatsHold
}

// Claim is called by the request's goroutine, under the connection's mutex. The claims include this one.
func (s *OtelstatsStream) Claim(ctx any, streams *OtelstatsPool, claims int, limit uint32) {
	streams.Init("client", nil)
	if int64(claims) > int64(limit) {
		s.wait = streams.Begin(ctx, 1, int64(limit))
	} else {
		s.hold = streams.Acquire(ctx, 1)
	}
}

// Open is called when the request has its stream. That ends with the response, even if nobody reads it.
func (s *OtelstatsStream) Open() {
	if s.wait.HasBegun() {
		s.hold = s.wait.Acquire()
	}
	s.hold.SetManaged(true)
}

// Close is called when the stream has ended, or the request has given up.
func (s *OtelstatsStream) Close() {
	s.wait.End(true)
	s.hold.Release()
}

// An OtelstatsMutex guards what a patch keeps. It is not measured, since it is none of the program's locks.
type OtelstatsMutex struct {
	state atomic.Int32
	sema  uint32
}

const (
	otelstatsFree = iota
	otelstatsLocked
	otelstatsAwaited
)

// Lock parks until the mutex is free. A goroutine that is running may get it first.
func (m *OtelstatsMutex) Lock() {
	if m.state.CompareAndSwap(otelstatsFree, otelstatsLocked) {
		return
	}
	for m.state.Swap(otelstatsAwaited) != otelstatsFree {
		runtime_Semacquire(&m.sema)
	}
}

// Unlock frees the mutex.
func (m *OtelstatsMutex) Unlock() {
	if m.state.Swap(otelstatsFree) == otelstatsAwaited {
		runtime_Semrelease(&m.sema, false, 0)
	}
}
