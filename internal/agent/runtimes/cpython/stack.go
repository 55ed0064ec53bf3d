package cpython

import (
	"encoding/binary"
	"regexp"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// An origin classifies a function by where it comes from. A higher origin means more to the program's author.
type origin int

const (
	fromPython  origin = iota // the standard library, generated code and launchers
	fromPackage               // an installed package, which the application itself may be
	fromApplication
)

var (
	packagePath = regexp.MustCompile(`/(site|dist)-packages/`)
	pythonPath  = regexp.MustCompile(`/lib(64)?/python3(\.\d+/|\d+\.zip/)`)
	// launcherPath matches a script such as bin/gunicorn, which pip writes to call a package.
	launcherPath = regexp.MustCompile(`/bin/[^/.]+$`)
)

func originOf(module, function, file string) origin {
	switch {
	case packagePath.MatchString(file):
		return fromPackage
	case pythonPath.MatchString(file),
		strings.HasPrefix(file, "<") && module != "__main__", // as in <frozen os> and <string>
		launcherPath.MatchString(file) && function == "<module>":
		return fromPython
	}
	return fromApplication
}

// A code describes one code object.
type code struct {
	function, file string
	origin         origin
	firstLine      int
	lineTable      uint64
}

// A codeKey distinguishes a code object from a later one at the same address.
type codeKey struct{ address, version, name, file uint64 }

// A stackReader reads the Python stacks of a process that keeps running.
type stackReader struct {
	*interpreter
	codes map[codeKey]*code
}

// holder returns a thread's innermost frame of the highest origin.
func (r *stackReader) holder(m *peek.Memory, thread uint64) (h runtimes.Holder) {
	// f_globals is not published. A reference to code can have tags in its lowest bits.
	const maxFrames, frameSize, globalsAt, tags = 256, 64, 24, 0b11
	next := m.Uint64(thread + r.currentFrame)
	if r.minor == 12 { // That field points to a _PyCFrame, whose first field is the frame.
		next = m.Uint64(next)
	}
	var innermost, best *code
	var offset uint64 // of the instruction in best
	frame := make([]byte, frameSize)
	for range maxFrames {
		if next == 0 || best != nil && best.origin == fromApplication {
			break
		}
		m.Read(frame, next)
		next = field(m, frame, r.previousFrame)
		address := field(m, frame, r.frameCode) &^ tags
		c := r.codeAt(m, address, field(m, frame, globalsAt))
		if innermost == nil {
			innermost = c
		}
		if c != nil && (best == nil || c.origin > best.origin) {
			best, offset = c, field(m, frame, r.instruction)-address-r.bytecode
		}
	}
	if best == nil {
		return h
	}
	h.Function, h.File, h.Line = best.function, best.file, r.lineOf(m, best, offset)
	if innermost != best {
		h.Innermost = innermost.function
	}
	return h
}

// field returns a word of a structure that has been read. The offset comes from the process, so it is validated.
func field(m *peek.Memory, structure []byte, offset uint64) uint64 {
	if !m.Expect(offset <= uint64(len(structure)-8)) {
		return 0
	}
	return binary.NativeEndian.Uint64(structure[offset:])
}

// codeAt describes a code object. It returns nil for the interpreter's own frames, such as that of a call from C.
func (r *stackReader) codeAt(m *peek.Memory, address, globals uint64) *code {
	const headerSize, versionAt, maxCodes = 144, 92, 1024
	if address == 0 {
		return nil
	}
	header := m.Read(make([]byte, headerSize), address)
	firstLine := int32(field(m, header, r.firstLine))
	if field(m, header, r.objectType) != r.codeType || firstLine == 0 {
		return nil
	}
	key := codeKey{
		address: address, version: field(m, header, versionAt),
		name: field(m, header, r.qualifiedName), file: field(m, header, r.fileName),
	}
	if known := r.codes[key]; known != nil {
		return known
	}
	function, file, module := r.stringAt(m, key.name), r.stringAt(m, key.file), r.moduleOf(m.Attempt(), globals)
	if m.Err() != nil || function == "<interpreter trampoline>" {
		return nil
	}
	c := &code{
		function: text.Name(strings.TrimPrefix(module+"."+function, ".")), file: text.Name(file),
		origin: originOf(module, function, file), firstLine: int(firstLine), lineTable: field(m, header, r.lineTable),
	}
	if r.codes == nil || len(r.codes) == maxCodes {
		r.codes = make(map[codeKey]*code)
	}
	r.codes[key] = c
	return c
}

// moduleOf returns globals["__name__"], which is the first entry of a module's dict, or "".
func (r *stackReader) moduleOf(m *peek.Memory, globals uint64) string {
	const keysAt, indexSizeAt, kindAt, indexAt, withHashes = 32, 9, 10, 32, 0
	keys := m.Uint64(globals + keysAt)
	entry := keys + indexAt + 1<<m.Byte(keys+indexSizeAt)
	if m.Byte(keys+kindAt) == withHashes {
		entry += 8
	}
	key, name := r.stringAt(m, m.Uint64(entry)), r.stringAt(m, m.Uint64(entry+8))
	if m.Err() != nil || key != "__name__" {
		return ""
	}
	return name
}

// lineOf returns the line of the instruction at a byte offset, or 0.
func (r *stackReader) lineOf(m *peek.Memory, c *code, offset uint64) int {
	const sizeAt, bytesAt, maxTable = 16, 32, 64 << 10
	table := m.Read(make([]byte, min(m.Uint64(c.lineTable+sizeAt), maxTable)), c.lineTable+bytesAt)
	return lineAt(table, c.firstLine, offset)
}

// lineAt decodes a co_linetable, whose format is described in CPython's InternalDocs/code_objects.md.
// An entry's first byte is the only one with the top bit set. It has the entry's form, and its length in code units.
// An instruction that has no line gets the line of the previous instruction.
func lineAt(table []byte, line int, offset uint64) int {
	const sameLine, twoLinesOn, noColumns, long, unitSize = 10, 12, 13, 14, 2
	var end uint64
	for i, first := range table {
		if first&0x80 == 0 {
			continue
		}
		switch form := int(first >> 3 & 0xf); {
		case form >= sameLine && form <= twoLinesOn:
			line += form - sameLine
		case form == noColumns, form == long:
			line += signedVarint(table[i+1:])
		}
		if end += unitSize * uint64(first&7+1); offset < end {
			return line
		}
	}
	return 0
}

// signedVarint decodes groups of six bits, the lowest first. The lowest bit of the number is its sign.
func signedVarint(data []byte) int {
	const more, maxGroups = 0x40, 5
	var n int
	for i, group := range data[:min(len(data), maxGroups)] {
		if n |= int(group&(more-1)) << (6 * i); group&more == 0 {
			break
		}
	}
	if n&1 == 1 {
		return -(n >> 1)
	}
	return n >> 1
}
