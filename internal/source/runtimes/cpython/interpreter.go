package cpython

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/otelstatsgo/otelstats-go/internal/source/peek"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// offsets holds those that CPython publishes for debuggers in _Py_DebugOffsets, as far as we need them.
type offsets struct {
	finalizing, interpreters                    uint64 // in the runtime
	interpreterSize, nextInterpreter            uint64
	gilPointer, gilLocked, gilHolder, gil       uint64 // in an interpreter
	currentFrame                                uint64 // in a thread
	previousFrame, frameCode                    uint64 // in a frame
	qualifiedName                               uint64 // in a code object
	objectType, typeName                        uint64
	stringState, stringLength, stringHeaderSize uint64
}

// offsetIndexes holds, for each minor version, which word after the cookie has each of those.
var offsetIndexes = map[uint64]offsets{
	13: {3, 4, 5, 7, 13, 16, 17, 14, 22, 28, 29, 36, 44, 46, 67, 68, 69},
	14: {3, 4, 5, 7, 14, 17, 18, 15, 25, 31, 32, 41, 50, 52, 77, 78, 79},
	15: {3, 4, 5, 7, 14, 17, 18, 15, 25, 39, 40, 49, 58, 60, 89, 90, 91},
}

var (
	// errNoOffsets is for a version before 3.13.
	errNoOffsets = errors.New("it publishes no offsets before 3.13")
	// errNotRunning is for a process that has yet to make its interpreter, or is taking it down.
	errNotRunning = errors.New("its interpreter is not running")
)

// An interpreter is the main one of a process.
type interpreter struct {
	offsets
	minor    uint64
	library  peek.Library
	runtime  uint64
	address  uint64
	codeType uint64
}

func findInterpreter(m *peek.Memory, library peek.Library) (*interpreter, error) {
	const cookie, words, maxInterpreters = "xdebugpy", 128, 256
	in := &interpreter{library: library, runtime: library.Symbol("_PyRuntime"), codeType: library.Symbol("PyCode_Type")}
	published := m.Read(make([]byte, 8*words), in.runtime)
	if m.Err() != nil {
		return nil, m.Err()
	}
	word := func(index uint64) uint64 { return binary.NativeEndian.Uint64(published[len(cookie)+8*int(index):]) }
	in.minor = word(0) >> 16 & 0xff
	i, isKnown := offsetIndexes[in.minor]
	switch {
	case string(published[:len(cookie)]) != cookie:
		return nil, errNoOffsets
	case word(1) != 0:
		return nil, errors.New("it is a free-threaded build")
	case !isKnown:
		return nil, fmt.Errorf("CPython 3.%d is not known", in.minor)
	}
	in.offsets = offsets{
		word(i.finalizing), word(i.interpreters), word(i.interpreterSize), word(i.nextInterpreter),
		word(i.gilPointer), word(i.gilLocked), word(i.gilHolder), word(i.gil), word(i.currentFrame),
		word(i.previousFrame), word(i.frameCode), word(i.qualifiedName), word(i.objectType), word(i.typeName),
		word(i.stringState), word(i.stringLength), word(i.stringHeaderSize),
	}
	m.Expect(in.typeNameAt(m, in.codeType) == "code" && in.objectType == 8 && in.stringLength == 16)

	// The main interpreter is the oldest, and so the last.
	next := m.Uint64(in.runtime + in.interpreters)
	for left := maxInterpreters; next != 0 && left > 0; left-- {
		in.address, next = next, m.Uint64(next+in.nextInterpreter)
	}
	if m.Err() == nil && in.address == 0 {
		return nil, errNotRunning
	}
	return in, m.Err()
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
	name := in.stringAt(m, m.Uint64(code+in.qualifiedName))
	if m.Err() != nil {
		return ""
	}
	return text.Name(name)
}

// stringAt reads the start of a compact str.
func (in *interpreter) stringAt(m *peek.Memory, object uint64) string {
	const kindShift, kindMask, compactBit, asciiBit = 2, 0b111, 1 << 5, 1 << 6
	const utf8CacheSize = 16 // which follows the header, unless the text is ASCII
	state, length := m.Byte(object+in.stringState), min(m.Uint64(object+in.stringLength), text.MaxName+1)
	width, start := uint64(state>>kindShift&kindMask), object+in.stringHeaderSize
	if state&asciiBit == 0 {
		start += utf8CacheSize
	}
	isWidth := width == 1 || width == 2 || width == 4
	if !m.Expect(state&compactBit != 0 && isWidth) {
		return ""
	}
	data, runes := m.Read(make([]byte, length*width), start), make([]rune, length)
	for i := range runes {
		var unit [4]byte
		copy(unit[:], data[uint64(i)*width:][:width])
		runes[i] = rune(binary.LittleEndian.Uint32(unit[:]))
	}
	return string(runes)
}
