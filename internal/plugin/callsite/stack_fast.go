//go:build (amd64 || arm64) && gc && !purego

package callsite

const hasFramePointers = true

// callers fills pcs by following frame pointers, as the runtime does for its own mutex profile.
//
// Every waiter must capture its stack before it parks, since no other goroutine can do so afterwards.
// [runtime.Callers] would take longer than parking does, and this takes a twentieth of that time.
// It reads only the goroutine's own stack, and so stops at a call from C.
//
//go:noescape
func callers(pcs []uintptr) int
