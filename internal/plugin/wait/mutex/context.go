package mutex

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// NoContext is passed for a lock that is taken without a context. The goroutine's span is used in its place.
var NoContext context.Context

// A heldContext is the context of a lock's holder. Only the holder writes it, but the engine reads it when the lock is
// stuck, and cannot take the lock to do so. Atomic stores would double the time of LockTraced.
//
// So the two words of the interface are stored separately. The type changes only under a guard, which is rare. The
// value is a single word, and Go's memory model promises that a concurrent read of one gets a value that was written:
// either nil, or a context of the type that the reader finds under the guard.
type heldContext struct {
	kind, value unsafe.Pointer
}

var contextGuards = park.NewTable()

func (c *heldContext) guard() *park.Lock { return contextGuards.For(uintptr(unsafe.Pointer(c))) }

func (c *heldContext) set(ctx context.Context) {
	words := *(*heldContext)(unsafe.Pointer(&ctx))
	if words.kind != c.kind {
		c.setKind(words.kind)
	}
	storeWord(&c.value, words.value)
}

func (c *heldContext) setKind(kind unsafe.Pointer) {
	c.guard().Lock()
	c.kind = kind
	c.guard().Unlock()
}

func (c *heldContext) clear() { storeWord(&c.value, nil) }

// get is for the holder. It returns nil if there is no context.
func (c *heldContext) get() context.Context { return heldContext{c.kind, c.value}.context() }

// peek is get for any other goroutine.
func (c *heldContext) peek() context.Context {
	c.guard().Lock()
	defer c.guard().Unlock()
	return heldContext{c.kind, atomic.LoadPointer(&c.value)}.context()
}

func (c heldContext) context() context.Context {
	if c.value == nil {
		return nil
	}
	return *(*context.Context)(unsafe.Pointer(&c))
}
