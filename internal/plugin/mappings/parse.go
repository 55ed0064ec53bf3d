// Package mappings reads a process's memory mappings, and reports how much of them is JIT code.
package mappings

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
)

// A Range is the addresses from Start up to End.
type Range struct{ Start, End uint64 }

// Size returns the number of bytes.
func (r Range) Size() int64 { return int64(r.End - r.Start) }

// A Backing is what a mapping's memory comes from.
type Backing int

// The backings.
const (
	File      Backing = iota // or a special mapping of the kernel's, such as [vdso]
	Anonymous                // perhaps with a label, as in [anon:cpython:jit]
	Memfd                    // shared, which is how a JIT maps its code twice: to write it, and to run it
)

// A Mapping is one line of a maps file.
type Mapping struct {
	Range
	Writable, Executable bool
	Backing              Backing
	Path                 string // of a File or a Memfd
	Base                 uint64 // where the beginning of the file is mapped, or zero
	Reserved             int64  // the size of the inaccessible anonymous mapping right after it, if there is one
	Inode                string // of a File or a Memfd
	Offset               string // of a Memfd
	// Touched is the bytes that are resident or swapped out. It is -1 in a list from a maps file, which lacks them.
	Touched int64
}

// JVMCounters is in the path of the file through which a JVM shares its counters.
const JVMCounters = "/hsperfdata_"

// A List holds the mappings that are executable, those that a JIT may write its code through, and a JVM's counters.
type List []Mapping

// Parse reads the text of a maps or smaps file.
func Parse(r io.Reader) (List, error) {
	var p parser
	const maxLine = 16 << 20 // a path has no fixed limit
	in := bufio.NewScanner(r)
	in.Buffer(nil, maxLine)
	for number := 1; in.Scan(); number++ {
		line := bytes.TrimSpace(in.Bytes())
		if len(line) > 0 && !p.parseLine(line) {
			return nil, cmp.Or(in.Err(), fmt.Errorf("line %d: invalid mapping %.40q", number, line))
		}
	}
	if err := in.Err(); err != nil {
		return nil, err
	}
	return p.list, nil
}

type parser struct {
	list         List
	isLastListed bool   // the details that follow belong to the last mapping in the list
	fileStart    uint64 // of the latest file whose beginning was mapped
	fileInode    []byte
	total        int64 // of the list, which is kept from overflowing
}

// parseLine parses a detail, or a mapping of the form "START-END PERMS OFFSET DEVICE INODE [NAME]".
// It reports whether the line is valid.
func (p *parser) parseLine(line []byte) bool {
	first, rest := cutField(line)
	if bytes.HasSuffix(first, []byte(":")) {
		p.parseDetail(first, rest)
		return true
	}
	from, to, isRange := bytes.Cut(first, []byte("-"))
	permissions, rest := cutField(rest)
	if !isRange || len(permissions) < len("r-xp") {
		return false
	}
	m := Mapping{Writable: permissions[1] == 'w', Executable: permissions[2] == 'x', Touched: -1}
	offset, rest := cutField(rest)
	_, rest = cutField(rest)
	inode, name := cutField(rest)
	m.Backing = backingOf(inode, name, permissions[3] == 's')
	start, startErr := strconv.ParseUint(string(from), 16, 64)
	end, endErr := strconv.ParseUint(string(to), 16, 64)
	if startErr != nil || endErr != nil || len(inode) == 0 || end < start || end-start > uint64(math.MaxInt64-p.total) {
		return false
	}
	m.Range = Range{start, end}

	if m.Backing == File && len(bytes.Trim(offset, "0")) == 0 {
		p.fileStart, p.fileInode = start, append(p.fileInode[:0], inode...)
	}
	isReserved := m.Backing == Anonymous && permissions[0] == '-'
	if last := len(p.list) - 1; p.isLastListed && isReserved && p.list[last].End == start {
		p.list[last].Reserved = m.Size()
	}
	isWanted := m.Backing != File || bytes.Contains(name, []byte(JVMCounters))
	isData := m.Writable && isWanted
	p.isLastListed = m.Executable || isData
	if !p.isLastListed {
		return true
	}
	if m.Backing != Anonymous {
		m.Path, m.Inode = string(bytes.TrimSuffix(name, []byte(" (deleted)"))), string(inode)
	}
	if m.Backing == Memfd {
		m.Offset = string(offset)
	}
	if m.Backing == File && bytes.Equal(inode, p.fileInode) {
		m.Base = p.fileStart
	}
	p.list = append(p.list, m)
	p.total += m.Size()
	return true
}

func backingOf(inode, name []byte, shared bool) Backing {
	switch {
	case string(inode) == "0" && len(name) == 0, string(inode) == "0" && bytes.HasPrefix(name, []byte("[anon:")):
		return Anonymous
	case shared && bytes.HasPrefix(name, []byte("/memfd:")): // A private memfd is a program loaded from memory.
		return Memfd
	}
	return File
}

// parseDetail reads a line of smaps such as "Rss: 4 kB".
func (p *parser) parseDetail(label, rest []byte) {
	isTouched := string(label) == "Rss:" || string(label) == "Swap:"
	if !p.isLastListed || !isTouched {
		return
	}
	number, _ := cutField(rest)
	if kilobytes, err := strconv.ParseUint(string(number), 10, 40); err == nil {
		m := &p.list[len(p.list)-1]
		m.Touched = min(max(m.Touched, 0)+int64(kilobytes)<<10, m.Size())
	}
}

func cutField(line []byte) (field, rest []byte) {
	field, rest, _ = bytes.Cut(line, []byte(" "))
	return field, bytes.TrimLeft(rest, " ")
}
