package cpython

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// A trace is the code of one stencil for each micro-op, then their data, and then zeros to the end of the page. The
// stencils' sizes are in a static table of the binary, which is found by its shape: it must predict every trace.
//
// Each trace ends with one more stencil, whose number differs between patch releases.
// Its data is recognized by its text, and its code is the same overhead in every trace.

// lastData is how the data of the last stencil begins.
var lastData = []byte("_JIT_ENTRY\x00Fatal error uop executed.")

// A shape is what is kept of a trace's bytes until its parts are known.
type shape struct {
	ops      []uint16
	lastData int64 // the offset of lastData, or -1
	used     int64 // the bytes before the trailing zeros
}

// parts are the bytes of a trace by type. Data includes the table of addresses that 3.15 adds.
type parts struct{ code, data, padding int64 }

// A stencilTable is the table of one build.
type stencilTable struct {
	*layout
	library  peek.Library // of the process that entries was read from
	entries  []byte
	overhead int64 // the code in each trace that its micro-ops do not explain
}

// split returns the parts of a trace, and the overhead that they imply. It reports whether those are plausible.
func (s *stencilTable) split(t *trace) (p parts, overhead int64, ok bool) {
	const maxStencilSize, maxOverhead = 1 << 14, 256
	p.code = t.shape.lastData - s.alignment
	overhead = p.code
	for _, op := range t.shape.ops {
		at := uint64(op) * s.stencilSize
		if at+s.stencilSize > uint64(len(s.entries)) {
			return p, 0, false
		}
		// An entry begins with the function that copies the stencil.
		word := binary.NativeEndian.Uint64
		function, code, data := word(s.entries[at:]), word(s.entries[at+8:]), word(s.entries[at+16:])
		if max(code, data) > maxStencilSize || !s.library.HasCode(function) {
			return p, 0, false
		}
		overhead -= int64(code + data)
		p.code, p.data = p.code-int64(data), p.data+int64(data)
	}
	// The rest of the data is whole words, of which the last can end in zeros.
	p.data += (t.shape.used - t.shape.lastData + 7) &^ 7
	p.padding = int64(t.size) - p.code - p.data
	return p, overhead, overhead > 0 && overhead < maxOverhead && p.padding > 0 && p.padding <= pageSize+s.alignment
}

// mispredicts reports whether a trace contradicts the table.
func (s *stencilTable) mispredicts(t *trace) bool {
	_, overhead, ok := s.split(t)
	return !ok || overhead != s.overhead
}

// findStencilTable fails unless exactly one place in the binary predicts all the traces. With few traces, several may.
func findStencilTable(m *peek.Memory, j *jit, traces []*trace) (found *stencilTable) {
	const maxSegment, maxStencils = 64 << 20, 1 << 12
	table := stencilTable{layout: j.layout, library: j.library}
	for _, segment := range j.library.Segments {
		if segment.IsCode || segment.Size > maxSegment {
			continue
		}
		data := m.Attempt().Read(make([]byte, segment.Size), segment.Start)
		for at := -segment.Start % 8; at < segment.Size; at += 8 {
			table.entries = data[at:min(at+maxStencils*j.stencilSize, segment.Size)]
			var ok bool
			if _, table.overhead, ok = table.split(traces[0]); !ok || slices.ContainsFunc(traces, table.mispredicts) {
				continue
			}
			if !m.Expect(found == nil) {
				return nil
			}
			found = new(table)
			found.entries = slices.Clone(found.entries) // so that the segment can be freed
		}
	}
	m.Expect(found != nil)
	return found
}

var (
	stencilTables peek.Cache[*stencilTable]

	errNoTable = errors.New("no table in the binary predicts their code, data and padding, so those are omitted")
)

// A splitter splits the traces of one process into their parts. The zero value is ready to use.
type splitter struct {
	table *stencilTable // nil until it is found
	// searchedWith is the number of traces at the latest search for the table.
	searchedWith int
}

// split sets the parts of the new traces, and reports whether all traces have their parts.
func (s *splitter) split(m *peek.Memory, j *jit, traces []*trace) (hasParts bool, err error) {
	const enoughTraces = 16 // to find the table
	if s.table == nil && len(traces) > 2*s.searchedWith {
		s.searchedWith, m = len(traces), m.Attempt()
		s.table = stencilTables.Get(m, j.library, func() *stencilTable { return findStencilTable(m, j, traces) })
	}
	if s.table == nil && s.searchedWith >= enoughTraces {
		return false, errNoTable
	}
	for _, t := range traces {
		switch {
		case s.table == nil:
			return false, nil
		case t.parts != parts{}:
		case s.table.mispredicts(t):
			s.table, s.searchedWith = nil, maxTraces // The table is wrong, and is not searched for again.
			return false, errNoTable
		default:
			t.parts, _, _ = s.table.split(t)
			t.shape = shape{}
		}
	}
	return true, nil
}
