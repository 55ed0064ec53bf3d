package files

import (
	"iter"

	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// Snapshots holds the latest retained profile of each process. Such a profile lists what was alive at one time,
// so a later one replaces an earlier one of the same process, and does not add to it. The zero value is empty.
type Snapshots struct {
	byPID map[int]*vernier.Profile
}

// Add keeps p, unless a later profile of its process is there.
func (s *Snapshots) Add(p *vernier.Profile) {
	if s.byPID == nil {
		s.byPID = make(map[int]*vernier.Profile)
	}
	if kept := s.byPID[p.PID]; kept == nil || !kept.Start.After(p.Start) {
		s.byPID[p.PID] = p
	}
}

// Sites yields the sites of all that are kept.
func (s *Snapshots) Sites() iter.Seq[vernier.Site] {
	return func(yield func(vernier.Site) bool) {
		for _, p := range s.byPID {
			for _, thread := range p.Threads {
				for _, site := range thread.Samples {
					if !yield(site) {
						return
					}
				}
			}
		}
	}
}
