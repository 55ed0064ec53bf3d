package callsite

import "sync/atomic"

// A pcTable caches an immutable value for each program counter, so the size of the program bounds it.
// It is a hash table whose chains only grow at the front, and so needs no lock.
type pcTable[V any] [1 << 12]atomic.Pointer[pcEntry[V]]

type pcEntry[V any] struct {
	pc    uintptr
	next  *pcEntry[V]
	value V
}

// get returns the value for pc, or nil.
func (t *pcTable[V]) get(pc uintptr) *V {
	for e := t[pc%uintptr(len(t))].Load(); e != nil; e = e.next {
		if e.pc == pc {
			return &e.value
		}
	}
	return nil
}

// add caches a value, unless pc has one. If it loses a race, the value is not cached, and is computed again later.
func (t *pcTable[V]) add(pc uintptr, value V) {
	chain := &t[pc%uintptr(len(t))]
	if head := chain.Load(); t.get(pc) == nil {
		chain.CompareAndSwap(head, &pcEntry[V]{pc, head, value})
	}
}
