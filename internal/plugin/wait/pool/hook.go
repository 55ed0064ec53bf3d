package pool

import (
	"context"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
)

// Install lets the patched packages of an instrumented build report their pools, from now on.
func Install() { install() }

var install = sync.OnceFunc(func() { hook.InstallPools(patches{}) })

// kinds holds the kind of each family of pools.
var kinds = map[nametable.Role]wait.Kind{
	nametable.Database: wait.Pool, nametable.Client: wait.Pool,
	nametable.Semaphore: wait.Semaphore, nametable.Group: wait.Semaphore,
	nametable.Flight: wait.Singleflight,
}

// A patched is a pool of a patched package. It implements [hook.Pool].
type patched struct {
	pool   Pool
	family nametable.Role
	kind   wait.Kind
	origin []uintptr // the stack that created it, or nil
}

// patches implements [hook.Pools].
type patches struct{}

func (patches) New(family string, origin []uintptr) hook.Pool {
	role := nametable.Role(family)
	return &patched{family: role, kind: kinds[role], origin: origin}
}

func (patches) BeginDial() hook.Dial {
	if wait.Running() == nil {
		return nil
	}
	return beginDial()
}

func (p *patched) caller(value any) (by Holder, isMeasured bool) {
	ctx, _ := value.(context.Context)
	by, isMeasured = Caller(ctx)
	by.isManaged = p.family == nametable.Group || p.family == nametable.Flight // The hold ends with the job.
	if p.family == nametable.Semaphore {
		by.stack.Caller() // so that a release can compare callers under the lock
	}
	return by, isMeasured
}

func (p *patched) Acquire(ctx any, weight int64) hook.Hold {
	by, isMeasured := p.caller(ctx)
	if !isMeasured {
		return nil
	}
	return p.pool.Acquire(&by, weight)
}

func (p *patched) Begin(ctx any, weight, capacity int64) hook.Wait {
	by, isMeasured := p.caller(ctx)
	if !isMeasured {
		return nil
	}
	// A request that waits for its own connections is still measured, since only it can release them.
	if p.kind == wait.Semaphore && weight <= capacity && p.pool.isUsedOnlyBy(&by) {
		return &ownWait{by, &p.pool, weight}
	}
	name := func() wait.Lock { return wait.Lock{Name: p.nameFor(by.stack), Kind: p.kind} }
	return patchedWait{p.pool.Begin(&by, name, weight, capacity)}
}

func (p *patched) Release(weight int64) { p.pool.Release(weight) }

type patchedWait struct{ *Wait }

func (w patchedWait) Acquire() hook.Hold { return w.Wait.Acquire() }

// An ownWait is a request's wait for its own jobs. That is not contention, so it is not measured.
type ownWait struct {
	by     Holder
	pool   *Pool
	weight int64
}

func (w *ownWait) Acquire() hook.Hold { return w.pool.Acquire(&w.by, w.weight) }
func (w *ownWait) End(bool)           {}

// nameFor names the pool after its origin. One that has none is named after its first waiter.
func (p *patched) nameFor(waiter *callsite.Stack) string {
	origin := waiter
	if p.origin != nil {
		origin = callsite.StackOf(p.origin)
	}
	name, isDeclared := origin.PoolName(p.family)
	if p.kind == wait.Pool && p.origin != nil && !isDeclared {
		name += p.suffix(origin, name)
	}
	return name
}

// suffix distinguishes the pools that one constructor has created for different callers. It is "" for a single pool.
func (p *patched) suffix(origin *callsite.Stack, name string) string {
	for _, pcs := range hook.PoolOrigins(string(p.family)) {
		other := callsite.StackOf(pcs)
		if otherName, _ := other.PoolName(p.family); otherName == name {
			if site, found := origin.FirstDifference(other); found {
				return "@" + site.FileAndLine()
			}
		}
	}
	return ""
}
