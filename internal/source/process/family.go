package process

// A family is some processes and their descendants. One that has been seen stays in it, even if its parent ends.
// The zero value has no members.
type family struct {
	members   map[int]ID
	strangers map[int]bool // so that a scan need not read every process on the host
	scans     int
	// adopter, if not zero, is no member, but its children are, unless they are older than it.
	adopter ID
}

// Add makes a running process a member.
func (f *family) Add(id ID) {
	if f.members == nil {
		f.members = make(map[int]ID)
	}
	f.members[id.PID] = id
	clear(f.strangers)
}

// Scan returns the members that are alive now.
func (f *family) Scan() ([]ID, error) {
	pids, err := allPIDs()
	if err != nil {
		return nil, err
	}
	return f.update(pids, statusOf), nil
}

func (f *family) update(pids []int, statusOf func(int) (status, error)) []ID {
	const recheckEvery = 8 // scans, since a stranger's pid may have passed to a descendant
	f.scans++
	var found []ID
	children := make(map[int][]ID)
	for _, pid := range pids {
		isDue := (pid+f.scans)%recheckEvery == 0
		if f.strangers[pid] && !isDue {
			continue
		}
		switch p, err := statusOf(pid); {
		case err != nil || p.zombie:
		case f.members[pid] == p.ID, f.adopter.PID != 0 && p.parent == f.adopter.PID && p.Start >= f.adopter.Start:
			found = append(found, p.ID)
		default:
			children[p.parent] = append(children[p.parent], p.ID)
		}
	}
	for i := 0; i < len(found); i++ {
		pid := found[i].PID
		found = append(found, children[pid]...)
		delete(children, pid)
	}

	f.members, f.strangers = make(map[int]ID, len(found)), make(map[int]bool, len(pids))
	for _, id := range found {
		f.members[id.PID] = id
	}
	for _, pid := range pids {
		if _, isMember := f.members[pid]; !isMember {
			f.strangers[pid] = true
		}
	}
	return found
}
