package cpython

import (
	"bytes"
	"encoding/binary"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// A layout holds the offsets of one minor version's JIT. They are not published, so each use of them is validated.
type layout struct {
	// commonConsts is the number of pointers that come before interp->jit, the flag that enables the JIT.
	commonConsts uint64

	// These offsets are in an executor, which is the object that owns a JIT trace.
	next, code, exitCount, opCount, size, start, exits uint64
	validMask                                          byte
	// selfPointer is where in its executor a trace's own code points.
	selfPointer uint64

	// These offsets are from the flag: linked lists of executors, and the executors of stubs that all traces share.
	chains, stubs []uint64
	array         uint64 // an array of executors, followed by its length; or 0

	stencilSize uint64
	// alignment is the bytes between a trace's code and its data.
	alignment int64
}

// These are the same in all versions.
const (
	opsOffset, validOffset = 24, 34
	executorSize           = 128
	exitSize, opSize       = 16, 24
	exitTarget             = 8 // in an exit: the executor that it leads to
	pageSize               = 4096
)

var layouts = map[uint64]*layout{
	14: {
		commonConsts: 5, stencilSize: 40,
		next: 72, code: 88, exitCount: 96, opCount: 100, size: 104, start: 112, exits: 128, validMask: 1,
		selfPointer: 35, chains: []uint64{8, 16},
	},
	15: {
		commonConsts: 12, stencilSize: 88, alignment: 1,
		next: 48, code: 64, exitCount: 72, opCount: 76, size: 80, start: 88, exits: 104, validMask: 0xff,
		selfPointer: 104, chains: []uint64{56}, stubs: []uint64{64, 72}, array: 32,
	},
}

// flagOffsets holds the offset of interp->jit in each build.
var flagOffsets peek.Cache[uint64]

// findFlag returns the offset of interp->jit. It follows the common constants, whose first three are exported.
func findFlag(m *peek.Memory, in *interpreter, commonConsts uint64) uint64 {
	const maxInterpreterSize = 4 << 20
	first, _ := binary.Append(nil, binary.NativeEndian, []uint64{
		m.Uint64(in.library.Symbol("PyExc_AssertionError")),
		m.Uint64(in.library.Symbol("PyExc_NotImplementedError")),
		in.library.Symbol("PyTuple_Type"),
	})
	if !m.Expect(in.interpreterSize <= maxInterpreterSize) {
		return 0
	}
	at := bytes.Index(m.Read(make([]byte, in.interpreterSize), in.address), first)
	offset := uint64(at) + 8*commonConsts
	last := m.Uint64(in.address + offset - 8)
	if at < 0 || last == 0 {
		m.Fail(runtimes.ErrNotRunning)
	}
	// The last constant points to an object, and the flag does not.
	m.Byte(last)
	beyond := m.Attempt()
	beyond.Byte(m.Uint64(in.address + offset))
	m.Expect(beyond.Err() != nil)
	return offset
}
