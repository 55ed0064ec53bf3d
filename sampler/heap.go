package sampler

import (
	"runtime"
	"runtime/metrics"
	"unsafe"
)

func address[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// inHeap reports whether p points into the Go heap. Given foreign memory, weak.Make ends the process,
// whereas AddCleanup only panics. For a package-level variable it returns the zero Cleanup.
func inHeap[T any](p *T) (ok bool) {
	defer func() { _ = recover() }()
	cleanup := runtime.AddCleanup(p, func(struct{}) {}, struct{}{})
	cleanup.Stop()
	runtime.KeepAlive(p)
	return cleanup != runtime.Cleanup{}
}

// gcCycles returns the number of finished garbage collections.
func gcCycles() uint64 {
	sample := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
