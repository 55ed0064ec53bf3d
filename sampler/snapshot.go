package sampler

import (
	"io"

	"github.com/google/pprof/profile"
)

// A Snapshot is a [Tracer]'s result at one time.
type Snapshot struct {
	// Live lists the objects that are not known to be freed, by stack, most bytes first.
	Live []Group
	// Tracked counts all the objects ever tracked, and Freed those of them that are gone.
	Tracked, Freed int64
	// Overflowed counts the objects that were turned away because the Tracer was full.
	Overflowed int64
	// Untracked counts the pointers that led to no object in the Go heap.
	Untracked int64
}

// A Group is the objects that were allocated with one stack.
type Group struct {
	Stack          []Frame // innermost first
	Objects, Bytes int64
}

// WriteTo writes the live objects as a heap profile in the gzipped pprof format.
func (s Snapshot) WriteTo(w io.Writer) (int64, error) {
	b := newPprofBuilder(
		&profile.ValueType{Type: "inuse_objects", Unit: "count"},
		&profile.ValueType{Type: "inuse_space", Unit: "bytes"})
	for _, g := range s.Live {
		b.add(g.Stack, g.Objects, g.Bytes)
	}
	return b.writeTo(w)
}
