package cpython

import (
	"encoding/binary"
	"fmt"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// offsets holds the offsets that are needed among those that CPython publishes for debuggers in _Py_DebugOffsets.
type offsets struct {
	finalizing, interpreters                    uint64 // in the runtime
	interpreterSize, nextInterpreter            uint64
	gilPointer, gilLocked, gilHolder, gil       uint64 // in an interpreter
	currentFrame                                uint64 // in a thread
	previousFrame, frameCode                    uint64 // in a frame
	qualifiedName                               uint64 // in a code object
	objectType, typeName                        uint64
	stringState, stringLength, stringHeaderSize uint64
	fileName, lineTable, firstLine, bytecode    uint64 // in a code object
	instruction                                 uint64 // in a frame
	collector, collecting                       uint64 // in an interpreter, and in that collector
}

// offsetIndexes holds, for each minor version, the index of each offset among the words after the cookie.
var offsetIndexes = map[uint64]offsets{
	13: {3, 4, 5, 7, 13, 16, 17, 14, 22, 28, 29, 36, 44, 46, 67, 68, 69, 34, 37, 38, 42, 30, 9, 71},
	14: {3, 4, 5, 7, 14, 17, 18, 15, 25, 31, 32, 41, 50, 52, 77, 78, 79, 39, 42, 43, 47, 33, 10, 81},
	15: {3, 4, 5, 7, 14, 17, 18, 15, 25, 39, 40, 49, 58, 60, 89, 90, 91, 47, 50, 51, 55, 41, 10, 94},
}

// offsets312 holds the offsets of 3.12, which publishes none. It gets only security fixes, which do not move them.
var offsets312 = offsets{
	finalizing: 24, interpreters: 40, nextInterpreter: 0,
	gilPointer: 384, gil: 1040, gilHolder: 1040 + gilHolderAt, gilLocked: 1040 + gilLockedAt,
	currentFrame: 56, previousFrame: 8, frameCode: 0, qualifiedName: 128,
	objectType: 8, typeName: 24, stringState: 32, stringLength: 16, stringHeaderSize: 40,
	fileName: 112, lineTable: 136, firstLine: 68, bytecode: 192, instruction: 56, collector: 112, collecting: 200,
}

// An interpreter is the main interpreter of a process.
type interpreter struct {
	offsets
	minor    uint64
	library  peek.Library
	runtime  uint64
	address  uint64
	codeType uint64
}

// findInterpreter fails with tooOld if the minor version is below oldest.
func findInterpreter(t *runtimes.Target, m *peek.Memory, oldest uint64, tooOld error) *interpreter {
	const maxInterpreters = 256
	library := t.RuntimeLibrary(m)
	in := &interpreter{library: library, runtime: library.Symbol("_PyRuntime"), codeType: library.Symbol("PyCode_Type")}
	in.readOffsets(m)
	if in.minor < oldest {
		m.Fail(tooOld)
	}
	m.Expect(in.typeNameAt(m, in.codeType) == "code" && in.objectType == 8 && in.stringLength == 16)

	// The main interpreter is the oldest, and so the last.
	next := m.Uint64(in.runtime + in.interpreters)
	for left := maxInterpreters; next != 0 && left > 0; left-- {
		in.address, next = next, m.Uint64(next+in.nextInterpreter)
	}
	if in.address == 0 {
		m.Fail(runtimes.ErrNotRunning)
	}
	return in
}

// readOffsets sets the offsets and the minor version, which is 0 before 3.11.
func (in *interpreter) readOffsets(m *peek.Memory) {
	const cookie, maxWords = "xdebugpy", 127
	if string(m.Read(make([]byte, len(cookie)), in.runtime)) != cookie {
		hexVersion := m.Attempt().Uint64(in.library.Lookup("Py_Version"))
		in.minor, in.offsets = hexVersion>>16&0xff, offsets312
		m.Expect(in.minor <= 12)
		return
	}
	word := m.Uint64s(in.runtime+uint64(len(cookie)), maxWords)
	in.minor = word[0] >> 16 & 0xff
	i, isKnown := offsetIndexes[in.minor]
	if isFreeThreaded := word[1] != 0; isFreeThreaded {
		m.Fail(runtimes.Limitation("it is a free-threaded build"))
	}
	if !isKnown {
		m.Fail(runtimes.Unsupported(fmt.Sprintf("CPython 3.%d is not known", in.minor)))
	}
	in.offsets = offsets{
		word[i.finalizing], word[i.interpreters], word[i.interpreterSize], word[i.nextInterpreter],
		word[i.gilPointer], word[i.gilLocked], word[i.gilHolder], word[i.gil], word[i.currentFrame],
		word[i.previousFrame], word[i.frameCode], word[i.qualifiedName], word[i.objectType], word[i.typeName],
		word[i.stringState], word[i.stringLength], word[i.stringHeaderSize],
		word[i.fileName], word[i.lineTable], word[i.firstLine], word[i.bytecode], word[i.instruction],
		word[i.collector], word[i.collecting],
	}
}

func (in *interpreter) isFinalizing(m *peek.Memory) bool {
	return m.Uint64(in.runtime+in.finalizing) != 0
}

func (in *interpreter) typeNameAt(m *peek.Memory, typeObject uint64) string {
	return m.Name(m.Uint64(typeObject + in.typeName))
}

// functionName returns the qualified name of a code object, or "" if there is none at the address.
func (in *interpreter) functionName(m *peek.Memory, code uint64) string {
	m = m.Attempt()
	if code == 0 || m.Uint64(code+in.objectType) != in.codeType {
		return ""
	}
	return text.Name(in.stringAt(m, m.Uint64(code+in.qualifiedName)))
}

// stringAt returns the start of a compact str, or "" after a failure.
func (in *interpreter) stringAt(m *peek.Memory, object uint64) string {
	const kindShift, kindMask, compactBit, asciiBit = 2, 0b111, 1 << 5, 1 << 6
	const utf8CacheSize = 16 // which follows the header, unless the text is ASCII
	state, length := m.Byte(object+in.stringState), min(m.Uint64(object+in.stringLength), text.MaxName+1)
	width, start := uint64(state>>kindShift&kindMask), object+in.stringHeaderSize
	if state&asciiBit == 0 {
		start += utf8CacheSize
	}
	isWidth := width == 1 || width == 2 || width == 4
	data, runes := m.Read(make([]byte, length*width), start), make([]rune, length)
	if !m.Expect(state&compactBit != 0 && isWidth) {
		return ""
	}
	for i := range runes {
		var unit [4]byte
		copy(unit[:], data[uint64(i)*width:][:width])
		runes[i] = rune(binary.LittleEndian.Uint32(unit[:]))
	}
	return string(runes)
}
