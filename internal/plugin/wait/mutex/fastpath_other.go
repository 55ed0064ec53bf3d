//go:build race || go1.28

package mutex

import "sync"

// LockFast leaves every acquisition to sync's own methods.
func LockFast(*sync.Mutex) bool { return false }

// UnlockFast leaves every release to sync's own methods.
func UnlockFast(*sync.Mutex) bool { return false }

// RLockFast read-locks rw if no writer is in the way, and reports whether it did.
// If it did not, the caller must call finishRLock.
func RLockFast(rw *sync.RWMutex) bool { return rw.TryRLock() }

func finishRLock(rw *sync.RWMutex) { rw.RLock() }
