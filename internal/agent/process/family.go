package process

import (
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/catalog"
)

// A family is the selector of some given processes and their descendants.
// One that has been seen stays in it, even if its parent ends.
type family struct {
	*Monitor
	given map[*process]bool
	// adopter, if not zero, is not a member. Its children belong to the sole service, unless they are older than it.
	adopter identity
}

func newFamily(m *Monitor) *family {
	f, host := &family{Monitor: m, given: make(map[*process]bool)}, m.config.Host
	for _, pid := range m.config.PIDs {
		if s, err := host.status(pid); err == nil {
			f.add(s)
		} else if !isGone(err) {
			m.journal.reportUnreadable(runtimes.Unknown, explain(pid, err), true)
		}
	}
	if m.config.IsParent && m.sole != nil {
		self, _ := host.status(host.self()) // If that fails, so does sampling, which reports it.
		f.adopter = self.identity
	}
	return f
}

// add describes the service of a given process at once, since the process may not live until a sample.
func (f *family) add(s status) {
	p := f.table.add(s)
	f.table.keepFresh(p)
	f.given[p] = true
	if executable, err := p.host.Executable(p.thread); err == nil {
		p.become(executable, catalog.Recognize(executable, nil))
		p.describe()
	}
	if f.config.SoleName != "" {
		f.sole = p
	}
	f.updateService(p, p)
}

func (f *family) choose(fresh []*process) []*process {
	return slices.DeleteFunc(fresh, func(p *process) bool {
		p.chosenBy = f.findRoot(p)
		return p.chosenBy == nil
	})
}

// findRoot returns the highest given ancestor, so that a server and its workers are one service even if all were given.
func (f *family) findRoot(p *process) (root *process) {
	for q := range f.table.lineage(p) {
		switch {
		case q.chosenBy != nil:
			return q.chosenBy
		case f.adopter != (identity{}) && q.parent == f.adopter.pid && q.start >= f.adopter.start:
			return f.sole
		case f.given[q]:
			root = q
		}
	}
	return root
}

func (f *family) group(read []*process) map[*process][]*process {
	for _, members := range f.byRoot(read) {
		f.split(members)
	}
	return f.byRoot(read)
}

func (f *family) byRoot(read []*process) map[*process][]*process {
	byRoot := make(map[*process][]*process)
	for _, p := range read {
		f.table.keepFresh(p)
		byRoot[p.chosenBy] = append(byRoot[p.chosenBy], p)
	}
	return byRoot
}

// split gives a root of their own to the members that are apart from the main process of their service.
func (f *family) split(members []*process) {
	main := mainOf(members)
	for _, p := range members {
		if !p.hasJIT() || !p.description.isApartFrom(&main.description) {
			continue
		}
		for q := range f.table.lineage(p) {
			if q.chosenBy != nil && q.hasJIT() && !p.description.isApartFrom(&q.description) {
				p.chosenBy = q
			}
		}
	}
}
