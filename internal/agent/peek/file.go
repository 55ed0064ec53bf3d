package peek

import (
	"bufio"
	"bytes"
	"debug/dwarf"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// ErrStripped means that a file lacks its symbol table or its debug information.
var ErrStripped = errors.New("it has been stripped")

// ErrReplaced means that a mapped file is no longer at its path, as after a package upgrade.
var ErrReplaced = errors.New("its file has been removed or replaced")

// maxSection bounds the size of a section. Julia's debug information is the largest, at a few dozen megabytes.
const maxSection = 128 << 20

// OpenMapped opens a file, by the path in the maps of the process whose directory in /proc is dir.
func OpenMapped(dir, path string) (*os.File, error) {
	// The path is relative to our own root if the process's root lies below that, as in a chroot.
	if root, err := os.Readlink(dir + "/root"); err == nil && root != "/" {
		if inside, found := strings.CutPrefix(path, root+"/"); found {
			path = inside
		}
	}
	f, err := Open(dir+"/root", path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrReplaced
	}
	return f, withoutPath(err)
}

// A File is the ELF file of a [Library], for what is not loaded: private symbols and debug information.
// Its methods record their failures in the library's [Memory].
type File struct {
	*elf.File
	memory *Memory
}

// WithFile calls use with the library's file. It fails if another file has replaced it.
func (l Library) WithFile(use func(File)) {
	m := l.memory
	opened, err := OpenMapped(l.ProcDir, l.Path)
	if err != nil {
		m.Fail(err)
		return
	}
	defer opened.Close()
	if buildAt(NewMemory(opened), 0) != l.build {
		m.Fail(ErrReplaced)
		return
	}
	defer func() { m.Expect(recover() == nil) }() // Packages elf and dwarf may panic on a damaged file.
	file, err := elf.NewFile(opened)
	if m.Fail(err); err == nil {
		use(File{file, m})
	}
}

// Data returns a section's content, or nil after a failure.
func (f File) Data(name string) (data []byte) {
	var err error
	switch section := f.Section(name); {
	case section == nil:
		err = ErrStripped
	case section.Size > maxSection:
		err = fmt.Errorf("its section %s has over %d bytes", name, maxSection)
	default:
		data, err = section.Data()
	}
	f.memory.Fail(err)
	return data
}

// DebugInfo returns the file's DWARF types, or nil after a failure. Package elf would read every section, at any size.
func (f File) DebugInfo() *dwarf.Data {
	abbreviations, entries, texts := f.Data(".debug_abbrev"), f.Data(".debug_info"), f.Data(".debug_str")
	info, err := dwarf.New(abbreviations, nil, nil, entries, nil, nil, nil, texts)
	if !f.memory.Expect(err == nil) {
		return nil
	}
	for _, name := range []string{".debug_line_str", ".debug_str_offsets", ".debug_addr", ".debug_rnglists"} {
		if f.Section(name) != nil { // Only DWARF 5 has these.
			_ = info.AddSection(name, f.Data(name))
		}
	}
	return info
}

// A Variable is the location of a static variable.
type Variable struct{ Address, Size uint64 }

// fileVariables holds the results of [File.variables].
var fileVariables Cache[[]Variable]

// Variables returns the location in memory of each named variable, which need not be exported. It fails if one is
// missing from the file's symbol table. A name that ends in "*" matches any name, such as a mangled one, that
// contains the rest.
func (l Library) Variables(names ...string) []Variable {
	key := cacheKey{l.build, strings.Join(names, " ")}
	inFile := fileVariables.get(l.memory, key, func() (found []Variable) {
		l.WithFile(func(f File) { found = f.variables(names) })
		return found
	})
	loaded := make([]Variable, len(names))
	for i, v := range inFile {
		loaded[i] = Variable{l.Loaded(v.Address), v.Size}
	}
	return loaded
}

// variables returns each variable with its address in the file. Package elf would keep every symbol in memory.
func (f File) variables(names []string) []Variable {
	symbols := f.SectionByType(elf.SHT_SYMTAB)
	if symbols == nil || symbols.Size > maxSection {
		f.memory.Fail(ErrStripped)
		return nil
	}
	found, allNames := make([]Variable, len(names)), f.Data(".strtab")
	table, entry := bufio.NewReader(symbols.Open()), make([]byte, elf.Sym64Size)
	for {
		if _, err := io.ReadFull(table, entry); err != nil {
			break // A truncated table only lacks some symbols.
		}
		if elf.ST_TYPE(entry[4]) != elf.STT_OBJECT {
			continue
		}
		var symbol elf.Sym64
		_, _ = binary.Decode(entry, binary.NativeEndian, &symbol) // The sizes are equal.
		name, _, _ := bytes.Cut(allNames[min(int(symbol.Name), len(allNames)):], []byte{0})
		for i, wanted := range names {
			if matches(name, wanted) && elf.SectionIndex(symbol.Shndx) != elf.SHN_UNDEF {
				found[i] = Variable{symbol.Value, symbol.Size}
			}
		}
	}
	if slices.Contains(found, Variable{}) {
		f.memory.Fail(ErrStripped)
	}
	return found
}

func matches(name []byte, wanted string) bool {
	if part, isPart := strings.CutSuffix(wanted, "*"); isPart {
		return bytes.Contains(name, []byte(part))
	}
	return string(name) == wanted
}
