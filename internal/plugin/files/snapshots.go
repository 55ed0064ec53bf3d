package files

import (
	"iter"
	"maps"
	"time"

	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// Snapshots holds the sites of the latest retained profile of each process. Such a profile lists what was alive at
// one time, so a later one replaces an earlier one of the same process. The zero value is empty.
type Snapshots struct {
	byPID map[int]snapshot
}

type snapshot struct {
	taken, added time.Time
	sites        []vernier.Site
}

// Add keeps the sites of p, unless a later profile of its process is already kept.
func (s *Snapshots) Add(p *vernier.Profile) {
	if s.byPID == nil {
		s.byPID = make(map[int]snapshot)
	}
	if s.byPID[p.PID].taken.After(p.Start) {
		return
	}
	added := snapshot{taken: p.Start, added: time.Now()}
	for _, thread := range p.Threads {
		added.sites = append(added.sites, thread.Samples...)
	}
	s.byPID[p.PID] = added
}

// Expire removes the processes that have had no new profile for an hour, since nothing reports a process's exit.
func (s *Snapshots) Expire() {
	maps.DeleteFunc(s.byPID, func(_ int, kept snapshot) bool { return time.Since(kept.added) > time.Hour })
}

// Sites yields the sites of all kept profiles.
func (s *Snapshots) Sites() iter.Seq[vernier.Site] {
	return func(yield func(vernier.Site) bool) {
		for _, kept := range s.byPID {
			for _, site := range kept.sites {
				if !yield(site) {
					return
				}
			}
		}
	}
}
