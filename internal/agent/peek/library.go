package peek

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"slices"
)

// These bound a lookup. Real libraries have a dozen segments, a few dozen dynamic entries, and short hash chains.
const (
	maxSegments       = 64
	maxDynamicEntries = 256
	maxChain          = 256
)

// A Library is a loaded program or shared library. Its methods record their failures in the [Memory] that it came from.
// Its exports are read from memory, since the file may have been replaced, and package elf does not bound allocations.
type Library struct {
	// Segments are the parts of its file that are loaded.
	Segments []Segment
	// ProcDir and Path locate its file, as for [OpenMapped]. The caller sets them before it reads the file.
	ProcDir, Path string
	// Interposer, if not nil, is searched for a symbol first.
	Interposer *Library

	memory                 *Memory
	build                  build
	bias                   uint64 // from the addresses in the file to those in memory
	symbols, names, hashes uint64
}

// A Segment is one part of a loaded file.
type Segment struct {
	Start, Size uint64
	IsCode      bool
}

// A build identifies a file's content. It is a hash of the file's first page, which has its headers and its build ID.
type build [sha256.Size]byte

func buildAt(m *Memory, base uint64) build { return sha256.Sum256(m.Read(make([]byte, 4096), base)) }

// Loaded converts an address in the library's file to an address in memory.
func (l Library) Loaded(address uint64) uint64 { return l.bias + address }

// HasCode reports whether an address lies in the library's code.
func (l Library) HasCode(address uint64) bool {
	return slices.ContainsFunc(l.Segments, func(s Segment) bool { return s.IsCode && address-s.Start < s.Size })
}

func read[T any](m *Memory, address uint64) (value T) {
	data := m.Read(make([]byte, binary.Size(value)), address)
	_, _ = binary.Decode(data, binary.NativeEndian, &value) // The sizes are equal.
	return value
}

// Library returns the library whose file begins at an address.
func (m *Memory) Library(base uint64) Library {
	l := Library{memory: m}
	header := read[elf.Header64](m, base)
	is64Bit := elf.Class(header.Ident[elf.EI_CLASS]) == elf.ELFCLASS64
	isELF := string(header.Ident[:len(elf.ELFMAG)]) == elf.ELFMAG && is64Bit
	if !m.Expect(base != 0 && isELF && header.Phnum <= maxSegments) {
		return l
	}
	l.build = buildAt(m.Attempt(), base)
	var dynamic uint64
	for i := range uint64(header.Phnum) {
		segment := read[elf.Prog64](m, base+header.Phoff+i*uint64(header.Phentsize))
		switch kind := elf.ProgType(segment.Type); kind {
		case elf.PT_LOAD:
			if segment.Off == 0 {
				l.bias = base - segment.Vaddr
			}
			isCode := elf.ProgFlag(segment.Flags)&elf.PF_X != 0
			l.Segments = append(l.Segments, Segment{l.Loaded(segment.Vaddr), segment.Filesz, isCode})
		case elf.PT_DYNAMIC:
			dynamic = segment.Vaddr
		default:
		}
	}
	tables := map[elf.DynTag]*uint64{elf.DT_SYMTAB: &l.symbols, elf.DT_STRTAB: &l.names, elf.DT_GNU_HASH: &l.hashes}
	for i := range uint64(maxDynamicEntries) {
		entry := read[elf.Dyn64](m, l.bias+dynamic+i*uint64(binary.Size(elf.Dyn64{})))
		if elf.DynTag(entry.Tag) == elf.DT_NULL {
			break
		}
		if table := tables[elf.DynTag(entry.Tag)]; table != nil {
			*table = entry.Val
			if entry.Val < base { // glibc has added the bias, and musl has not
				*table += l.bias
			}
		}
	}
	m.Expect(l.symbols != 0 && l.names != 0 && l.hashes != 0)
	return l
}

// Symbol returns the address of an exported symbol, and fails if there is none.
func (l Library) Symbol(name string) uint64 {
	address := l.Lookup(name)
	l.memory.Expect(address != 0)
	return address
}

// Lookup returns the address of an exported symbol, or 0. Like the dynamic linker, it uses the GNU hash table.
func (l Library) Lookup(name string) uint64 {
	if l.Interposer != nil {
		if address := l.Interposer.Lookup(name); address != 0 {
			return address
		}
	}
	m := l.memory.Attempt()
	table := read[struct{ Buckets, FirstSymbol, FilterWords, FilterShift uint32 }](m, l.hashes)
	if table.Buckets == 0 {
		return 0
	}
	buckets := l.hashes + uint64(binary.Size(table)) + 8*uint64(table.FilterWords)
	chains := buckets + 4*uint64(table.Buckets)
	first := m.Uint32(buckets + 4*uint64(gnuHash(name)%table.Buckets))
	for i := first; i >= table.FirstSymbol && i-first < maxChain && m.Err() == nil; i++ {
		symbol := read[elf.Sym64](m, l.symbols+elf.Sym64Size*uint64(i))
		// A program also lists a function of another file, as undefined, if it takes the function's address.
		if m.Name(l.names+uint64(symbol.Name)) == name && elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF {
			return l.bias + symbol.Value
		}
		if isLast := m.Uint32(chains+4*uint64(i-table.FirstSymbol))&1 == 1; isLast {
			break
		}
	}
	return 0
}

func gnuHash(name string) uint32 {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = 33*hash + uint32(c)
	}
	return hash
}
