package jvm

import (
	"iter"
	"regexp"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// maxRows bounds each of the JVM's tables. A real table has under 2,000 rows.
const maxRows = 1 << 12

// structs is the JVM's description of its own structures, which it keeps for debuggers.
// Its methods record their failures in memory.
type structs struct {
	memory *peek.Memory
	libjvm peek.Library
	fields map[string]field
}

// A field describes one field of a structure.
type field struct {
	location uint64 // the address of a static field, or the offset of any other
	kind     string
}

var ownersOfInterest = regexp.MustCompile(
	`^(CodeCache|CodeHeap|HeapBlock|(Generic)?GrowableArray|VirtualSpace|(JVM)?Flag$|PerfMemory|Abstract_VM)`)

func readStructs(m *peek.Memory, libjvm peek.Library) structs {
	s := structs{m, libjvm, make(map[string]field)}
	column := func(name string) uint64 { return s.variable("StructEntry" + name + "Offset") }
	name, kind, isStatic := column("FieldName"), column("TypeString"), column("IsStatic")
	offset, address := column("Offset"), column("Address")
	for owner, row := range s.rows("Struct") {
		if !ownersOfInterest.MatchString(owner) {
			continue
		}
		f := field{m.Uint64(row + offset), m.Name(m.Uint64(row + kind))}
		if m.Uint32(row+isStatic) != 0 {
			f.location = m.Uint64(row + address)
		}
		s.fields[owner+"::"+m.Name(m.Uint64(row+name))] = f
	}
	return s
}

// variable returns the value of one of the exported variables that describe the tables.
func (s structs) variable(name string) uint64 {
	return s.memory.Uint64(s.libjvm.Symbol("gHotSpotVM" + name))
}

// rows yields the type name and the address of each row in the table "Struct" or "Type".
func (s structs) rows(table string) iter.Seq2[string, uint64] {
	first, stride := s.variable(table+"s"), s.variable(table+"EntryArrayStride")
	nameAt := s.variable(table + "EntryTypeNameOffset")
	return func(yield func(string, uint64) bool) {
		for i := range uint64(maxRows) {
			row := first + i*stride
			if name := s.memory.Name(s.memory.Uint64(row + nameAt)); name == "" || !yield(name, row) {
				return
			}
		}
	}
}

func (s structs) has(name string) bool {
	_, found := s.fields[name]
	return found
}

// location returns the location of a field, given the names that it has had.
func (s structs) location(names ...string) uint64 {
	i := slices.IndexFunc(names, s.has)
	if !s.memory.Expect(i >= 0) {
		return 0
	}
	return s.fields[names[i]].location
}

// sizeOf returns the size of one of the JVM's types.
func (s structs) sizeOf(typeName string) uint64 {
	for name, row := range s.rows("Type") {
		if name == typeName {
			return s.memory.Uint64(row + s.variable("TypeEntrySizeOffset"))
		}
	}
	s.memory.Expect(false)
	return 0
}
