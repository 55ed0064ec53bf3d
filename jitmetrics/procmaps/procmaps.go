// Package procmaps measures a JIT from outside, by the anonymous executable mappings of its process.
//
// For stock CPython and Ruby the value equals the runtime's own to the byte. For the JVM it is the
// code cache that is committed, not that in use. For Julia it means nothing. Pages that a forked
// process shares with its parent count in both.
//
// A mapping of 4 MiB or more of which over a fifth is untouched is address space that the JIT has reserved,
// as Node does from version 24. Only its touched pages count.
package procmaps

import (
	"io"
	"strconv"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
)

// Usage is the size in bytes of a process's executable mappings that are anonymous, or are shared memfds.
type Usage struct {
	// ReadOnly is those that cannot be written. CPython and Ruby keep all their JIT code in these.
	ReadOnly int64
	// Writable is the others, where Node and the JVM keep theirs. In CPython they belong to ctypes.
	Writable int64
}

// Total returns the size of both kinds.
func (u Usage) Total() int64 { return u.ReadOnly + u.Writable }

// Process returns the usage of a running process. Except on Linux, the error wraps [errors.ErrUnsupported].
func Process(pid int) (Usage, error) {
	dir := "/proc/" + strconv.Itoa(pid)
	list, err := mappings.Of(dir)
	if err != nil {
		return Usage{}, err
	}
	code, err := mappings.Measure(dir, list, 0)
	return Usage(code), err
}

// Parse returns the usage in the text of a /proc/PID/maps or smaps file.
// Only smaps shows which pages have been touched, so in maps a reservation counts whole.
func Parse(r io.Reader) (Usage, error) {
	list, err := mappings.Parse(lines.Decode(r))
	return Usage(list.Code()), err
}
