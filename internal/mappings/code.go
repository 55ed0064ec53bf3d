package mappings

// minReservation is the size from which a mapping may be room that a JIT has set aside, and not code that it holds.
// A smaller one counts whole, which is how the runtimes count their own pages.
const minReservation = 4 << 20

// Code is the bytes of JIT code in a process.
type Code struct{ ReadOnly, Writable int64 }

// Total returns the bytes of both kinds.
func (c Code) Total() int64 { return c.ReadOnly + c.Writable }

func (m Mapping) isCode() bool { return m.Executable && m.Backing != File }

// Code sums the executable mappings that no file is behind. Of a reservation, it counts only what has been touched.
func (l List) Code() (code Code) {
	counted := make(map[[2]string]bool) // the parts of memfds
	for _, m := range l {
		part := [2]string{m.Inode, m.Offset}
		if !m.isCode() || counted[part] {
			continue
		}
		counted[part] = m.Backing == Memfd
		if m.Writable {
			code.Writable += l.used(m)
		} else {
			code.ReadOnly += l.used(m)
		}
	}
	return code
}

// used takes a large mapping for a reservation if over a fifth of it has never been touched.
// So a reservation that fills up is never overstated by more than a quarter.
func (l List) used(m Mapping) int64 {
	if m.Size() < minReservation || m.Touched < 0 {
		return m.Size()
	}
	touched := m.Touched
	for _, twin := range l {
		// Code that has been written but never run is resident only in the view that it was written through.
		if m.Backing == Memfd && twin.Inode == m.Inode && twin.Offset == m.Offset {
			touched = max(touched, twin.Touched)
		}
	}
	if touched >= m.Size()-m.Size()/5 {
		return m.Size()
	}
	return touched
}

// ReadOnlyCode returns the anonymous code that cannot be written, and the parts of earlier such code that can be now.
// YJIT makes its pages writable while it patches them, and all of them for the length of a compaction.
func (l List) ReadOnlyCode(earlier []Range) (code []Range) {
	for _, m := range l {
		switch {
		case m.Backing != Anonymous:
		case m.Executable && !m.Writable:
			code = append(code, m.Range)
		case !m.Executable:
			for _, r := range earlier {
				if both := (Range{max(r.Start, m.Start), min(r.End, m.End)}); both.Start < both.End {
					code = append(code, both)
				}
			}
		}
	}
	return code
}
