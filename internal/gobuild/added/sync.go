//go:build ignore

// This file is added to package sync in a hooked build.

package sync

import (
	isync "internal/sync"
	"unsafe"
)

// OtelstatsHookV1 is found by a type assertion on the result of RLocker.
func (*rlocker) OtelstatsHookV1() (encodedNames string, install func(isync.Hooks)) {
	return isync.LockNames, func(hooks isync.Hooks) { isync.Installed.Store(&hooks) }
}

// OtelstatsHookV2 is found in the same way. It returns nil for a part that this build does not have.
func (*rlocker) OtelstatsHookV2(part string) any {
	if part == "names" {
		return isync.LockIndex
	}
	return nil
}

// parkReader is a function of its own so that RLock is still inlined.
//
//go:noinline
func (rw *RWMutex) parkReader() {
	var wait any
	hooks := isync.Installed.Load()
	if hooks != nil {
		wait = (*hooks).Park(uintptr(unsafe.Pointer(rw)), true, nil)
	}
	const framesToSkip = 1 // this one, so that the block profile does not show it
	runtime_SemacquireRWMutexR(&rw.readerSem, false, framesToSkip)
	if wait != nil {
		(*hooks).Acquired(wait)
	}
}

func (rw *RWMutex) hookAwaitReaders(readers int32) {
	if hooks := isync.Installed.Load(); hooks != nil {
		(*hooks).AwaitReaders(uintptr(unsafe.Pointer(rw)), readers)
	}
}

func (rw *RWMutex) hookWriterAcquired() {
	if hooks := isync.Installed.Load(); hooks != nil {
		(*hooks).WriterAcquired(uintptr(unsafe.Pointer(rw)))
	}
}

func (rw *RWMutex) hookReleased(shared bool) {
	if hooks := isync.Installed.Load(); hooks != nil {
		(*hooks).Released(uintptr(unsafe.Pointer(rw)), shared)
	}
}
