package mappings

// minReservation is the size from which a mapping may be address space that a JIT has reserved, and not code.
// A smaller mapping counts whole, which is how the runtimes count their own pages.
const minReservation = 4 << 20

// Code is the bytes of JIT code in a process.
type Code struct{ ReadOnly, Writable int64 }

// Total returns the bytes of both kinds.
func (c Code) Total() int64 { return c.ReadOnly + c.Writable }

func (m Mapping) isCode() bool { return m.Executable && m.Backing != File }

// Code sums the executable mappings that no file backs. Of a reservation, it counts only the touched pages.
func (l List) Code() (code Code) {
	type part struct{ inode, offset string } // of a memfd
	// Code that has been written but never run is resident only in the view that it was written through.
	touched, counted := make(map[part]int64), make(map[part]bool)
	for _, m := range l {
		if key := (part{m.Inode, m.Offset}); m.Backing == Memfd {
			touched[key] = max(touched[key], m.Touched)
		}
	}
	for _, m := range l {
		key := part{m.Inode, m.Offset}
		if !m.isCode() || counted[key] {
			continue
		}
		counted[key] = m.Backing == Memfd
		if m.Writable {
			code.Writable += m.used(touched[key])
		} else {
			code.ReadOnly += m.used(touched[key])
		}
	}
	return code
}

// used returns the bytes that count. A large mapping is a reservation if over a fifth of it has never been touched,
// so a reservation that fills up is never overstated by more than a quarter.
func (m Mapping) used(touchedInAnyView int64) int64 {
	if m.Size() < minReservation || m.Touched < 0 {
		return m.Size()
	}
	touched := max(m.Touched, touchedInAnyView)
	if touched >= m.Size()-m.Size()/5 {
		return m.Size()
	}
	return touched
}

// ReadOnlyCode returns the read-only anonymous code, and the parts of its earlier result that are writable now.
// YJIT makes its pages writable while it patches them, and all of them for the length of a compaction.
func (l List) ReadOnlyCode(earlier []Range) (code []Range) {
	for _, m := range l {
		switch {
		case m.Backing != Anonymous:
		case m.Executable && !m.Writable:
			code = append(code, m.Range)
		case !m.Executable:
			for len(earlier) > 0 && earlier[0].End <= m.Start { // Both lists are in order.
				earlier = earlier[1:]
			}
			for i := 0; i < len(earlier) && earlier[i].Start < m.End; i++ {
				code = append(code, Range{max(earlier[i].Start, m.Start), min(earlier[i].End, m.End)})
			}
		}
	}
	return code
}
