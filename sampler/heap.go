package sampler

import (
	"runtime"
	"runtime/metrics"
	"unsafe"
	"weak"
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

// A cohort is some objects that were tracked at about the same time. Its marker is an object that nothing refers to.
//
// The number of garbage collections does not show whether an object has survived one, since a collection keeps
// whatever is allocated, or read through a weak pointer, while it marks. The marker is read whenever one of
// the objects is added or read, so a collection that frees the marker has also freed the unreachable objects.
type cohort struct{ marker weak.Pointer[*byte] }

func newCohort() *cohort { return &cohort{weak.Make(new(*byte))} } // with a pointer, it shares no allocation

// isCollected reports whether a whole garbage collection has run since the last call that returned false.
func (c *cohort) isCollected() bool { return c.marker.Value() == nil }
