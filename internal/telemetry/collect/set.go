package collect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// A Source adds its current values to a collection. Its counters must never fall.
// Calls to one source do not overlap.
type Source func(*Points)

// maxEnded bounds the groups whose counters are kept after their last source has gone.
const maxEnded = 256

// A Group is the sources that share their series. Groups with different keys must share none.
type Group struct {
	Key string
	// Linger is how long its counters stay after its last source has gone. That lets every reader
	// see their final values, and a successor carry on from them.
	Linger time.Duration
}

// A Set is a changing collection of sources. The zero value is empty, and all methods are safe for concurrent use.
//
// Removing a source never makes a counter fall: its final counts stay for as long as its group does.
// A group ends when it has no sources, has lingered, and a collection has seen its final counts.
type Set struct {
	mu      sync.Mutex // never held while a source runs
	members map[*member]struct{}
	groups  map[Group]*remains
	ended   []Group // those with no sources, oldest first
}

// remains is what a group's removed sources have left.
type remains struct {
	sources int
	counts  Points
	unseen  bool
	until   time.Time
}

type member struct {
	running sync.Mutex
	source  Source // guarded by running; nil once removed
	last    Points // guarded by running; the latest good reading
	seen    Points // guarded by Set.mu; the latest reading that was collected
}

// Add adds a source for good.
func (s *Set) Add(source Source) { s.Join(Group{}, source) }

// Join adds a source to a group. The function that removes it may be called more than once, but not by the source.
func (s *Set) Join(g Group, source Source) (remove func()) {
	m := &member{source: source}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members, s.groups = make(map[*member]struct{}), make(map[Group]*remains)
	}
	if s.members[m] = struct{}{}; s.groups[g] == nil {
		s.groups[g] = new(remains)
	} else if i := slices.Index(s.ended, g); i >= 0 {
		s.ended = slices.Delete(s.ended, i, i+1)
	}
	s.groups[g].sources++
	return sync.OnceFunc(func() { s.remove(g, m) })
}

func (s *Set) remove(g Group, m *member) {
	final, _ := m.read(true) // after a panic, the latest good reading is the final one
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, m)
	r := s.groups[g]
	for key, p := range final.m {
		if seen := m.seen.m[key]; p.Metric.Kind == schema.Counter {
			r.counts.add(p)
			r.unseen = r.unseen || seen.Int != p.Int || seen.Float != p.Float
		}
	}
	if r.sources--; r.sources > 0 {
		return
	}
	if r.until, s.ended = time.Now().Add(g.Linger), append(s.ended, g); len(s.ended) > maxEnded {
		delete(s.groups, s.ended[0])
		s.ended = slices.Delete(s.ended, 0, 1)
	}
}

// read runs the source. If it panics, read returns its latest good reading with the error.
func (m *member) read(final bool) (points Points, err error) {
	m.running.Lock()
	defer m.running.Unlock()
	source := m.source
	if final {
		m.source = nil
	}
	defer func() {
		if v := recover(); v != nil {
			points, err = m.last, fmt.Errorf("source panicked: %v", v)
		}
	}()
	if source != nil {
		source(&points)
		m.last = points
	}
	return m.last, nil
}

// Collect adds the values of all sources to out. The error describes sources that panicked.
func (s *Set) Collect(out *Points) error {
	s.mu.Lock()
	members := slices.Collect(maps.Keys(s.members))
	s.mu.Unlock()

	readings := make([]Points, len(members))
	errs := make([]error, len(members))
	for i, m := range members {
		readings[i], errs[i] = m.read(false)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, m := range members {
		if _, present := s.members[m]; present { // or else its group has its final counts
			m.seen = readings[i]
			out.Merge(&m.seen)
		}
	}
	s.ended = slices.DeleteFunc(s.ended, func(g Group) bool {
		over := !s.groups[g].unseen && !time.Now().Before(s.groups[g].until)
		if over {
			delete(s.groups, g)
		}
		return over
	})
	for _, r := range s.groups {
		r.unseen = false
		out.Merge(&r.counts)
	}
	return errors.Join(errs...)
}
