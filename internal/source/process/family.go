package process

// A selector decides which processes are read, and which service each belongs to.
type selector interface {
	// wants reports whether p, whose status is fresh, is to be read.
	wants(t *table, p *process) bool
	// rootOf returns the root process of the service of p, once all have been read. It returns nil to leave p out.
	rootOf(t *table, p *process) *process
	// makesService reports whether p is reason enough to report its service.
	makesService(p *process) bool
}

// A family is a [selector] of some given processes and their descendants.
// One that has been seen stays in it, even if its parent ends.
type family struct {
	given map[*process]bool
	// adopter, if not zero, is no member. Its children are, unless they are older than it, and have heir as their root.
	adopter identity
	heir    *process
}

func (f *family) wants(t *table, p *process) bool {
	if p.familyRoot == nil {
		p.familyRoot = f.findRoot(t, p)
	}
	return p.familyRoot != nil
}

// findRoot returns the highest given ancestor, so that a server and its workers are one service even if all were given.
func (f *family) findRoot(t *table, p *process) (root *process) {
	for q := range t.lineage(p) {
		switch {
		case q.familyRoot != nil:
			return q.familyRoot
		case f.heir != nil && q.parent == f.adopter.pid && q.start >= f.adopter.start:
			return f.heir
		case f.given[q]:
			root = q
		}
	}
	return root
}

// split gives a root of their own to the members that are apart from the main process of their service.
func (f *family) split(t *table, members []*process) {
	byRoot := make(map[*process][]*process)
	for _, p := range members {
		byRoot[p.familyRoot] = append(byRoot[p.familyRoot], p)
	}
	for _, members := range byRoot {
		main := mainOf(members)
		for _, p := range members {
			if !p.hasJIT() || !p.description.isApartFrom(&main.description) {
				continue
			}
			for q := range t.lineage(p) {
				if q.familyRoot != nil && q.hasJIT() && !p.description.isApartFrom(&q.description) {
					p.familyRoot = q
				}
			}
		}
	}
}

func (f *family) rootOf(t *table, p *process) *process {
	t.keepFresh(p)
	return p.familyRoot
}

func (*family) makesService(*process) bool { return true }
