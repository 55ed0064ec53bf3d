//go:build !race && !go1.28

package mutex

import (
	"sync"
	"sync/atomic"
	"unsafe"
)

// A function that calls TryLock and also a slow path is too large to inline, and the call adds a third to an
// uncontended lock. These two are the fast paths of sync.Mutex itself, and leave enough of the
// inlining budget for the slow call.
//
// They rely on the Mutex's first word being 0 when it is free, and 1 when it is held and nobody waits. The build
// constraint names the first release of Go in which that has not been checked. TestFastPaths checks it.

// LockFast locks m if it is free and nobody waits, and reports whether it did.
func LockFast(m *sync.Mutex) bool {
	return atomic.CompareAndSwapInt32((*int32)(unsafe.Pointer(m)), 0, 1)
}

// UnlockFast unlocks m if it is held and nobody waits, and reports whether it did.
func UnlockFast(m *sync.Mutex) bool {
	return atomic.CompareAndSwapInt32((*int32)(unsafe.Pointer(m)), 1, 0)
}

// TryRLock uses a compare-and-swap, which parallel readers must retry. The next two functions are the halves of RLock
// itself, so that a reader's wait can be measured between them. TestFastPaths also checks the layout that they rely on.

type rwWords struct {
	_                      sync.Mutex
	writerSem, readerSem   uint32
	readerCount, departing int32
}

// RLockFast read-locks rw if no writer is in the way, and reports whether it did.
// If it did not, the caller must call finishRLock, and nothing else on rw before that.
func RLockFast(rw *sync.RWMutex) bool {
	return atomic.AddInt32(&(*rwWords)(unsafe.Pointer(rw)).readerCount, 1) >= 0
}

func finishRLock(rw *sync.RWMutex) { semacquire(&(*rwWords)(unsafe.Pointer(rw)).readerSem, false, 0) }

//go:linkname semacquire sync.runtime_SemacquireRWMutexR
func semacquire(sem *uint32, lifo bool, skipFrames int)
