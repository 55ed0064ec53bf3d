package pool

import (
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// A Dial is the opening of one pool's connection. Whatever its goroutine acquires from other pools meanwhile stays
// with the connection, so the goroutine's request is the holder only until it passes the connection on.
type Dial struct {
	goroutine uint64
	next      *Dial // in its list, which has the latest dial first
	passedOn  atomic.Bool
}

// dials has the lists of the dials in progress, by goroutine. The lock of the same index guards each.
var (
	dials     [park.TableSize]atomic.Pointer[Dial]
	dialLocks = park.NewTable()
)

// beginDial records that the calling goroutine begins to open a connection.
func beginDial() *Dial {
	d := &Dial{goroutine: goroutine.Number()}
	list, lock := dialsOf(d.goroutine)
	lock.Lock()
	defer lock.Unlock()
	d.next = list.Swap(d)
	return d
}

func dialsOf(goroutine uint64) (*atomic.Pointer[Dial], *park.Lock) {
	return &dials[park.Index(uintptr(goroutine))], dialLocks.For(uintptr(goroutine))
}

// End records that the connection is open, or has failed. It must be called once.
func (d *Dial) End() {
	list, lock := dialsOf(d.goroutine)
	lock.Lock()
	defer lock.Unlock()
	if !list.CompareAndSwap(d, d.next) {
		before := list.Load()
		for before.next != d {
			before = before.next
		}
		before.next = d.next
	}
	d.next = nil
}

// PassOn records that the connection is idle, or has another user.
func (d *Dial) PassOn() { d.passedOn.Store(true) }

func (d *Dial) isPassedOn() bool { return d != nil && d.passedOn.Load() }

// dialOf returns the outermost dial that a goroutine is in, or nil.
func dialOf(goroutine uint64) (outermost *Dial) {
	list, lock := dialsOf(goroutine)
	if list.Load() == nil {
		return nil
	}
	lock.Lock()
	defer lock.Unlock()
	for d := list.Load(); d != nil; d = d.next {
		if d.goroutine == goroutine {
			outermost = d
		}
	}
	return outermost
}
