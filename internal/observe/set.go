package observe

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/signal"
)

// A Source adds its current values to a collection. Its counters must never fall.
// Calls to one source do not overlap.
type Source func(*Points)

// maxRetired bounds the counters kept for removed sources while nobody collects.
const maxRetired = 4096

// A Set is a changing group of sources. The zero value is empty, and all methods are safe for concurrent use.
//
// Removing a source never makes a counter fall: its final counts stay in every series that another
// source still feeds. Any other series ends, after one more collection if it holds counts not yet seen.
type Set struct {
	mu       sync.Mutex // never held while a source runs
	members  map[*member]struct{}
	retired  Points // final counts of removed sources
	reported Points // the previous collection
}

type member struct {
	running sync.Mutex
	source  Source // guarded by running; nil once removed
	folded  bool   // guarded by Set.mu; true once retired has the final counts
	last    Points // guarded by running; the latest good reading
}

// Add adds a source. The function that removes it may be called more than once, but not by the source.
func (s *Set) Add(source Source) (remove func()) {
	m := &member{source: source}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = make(map[*member]struct{})
	}
	s.members[m] = struct{}{}
	return sync.OnceFunc(func() { s.remove(m) })
}

func (s *Set) remove(m *member) {
	final, _ := m.read(true) // after a panic, the latest good reading is the final one
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, m)
	m.folded = true
	for key, p := range final.m {
		if _, known := s.retired.m[key]; p.Metric.Kind == signal.Counter && (known || len(s.retired.m) < maxRetired) {
			s.retired.add(p)
		}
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
	var now Points
	for i, m := range members {
		if !m.folded {
			now.Merge(&readings[i])
		}
	}
	for key, p := range s.retired.m {
		_, fed := now.m[key]
		if old, seen := s.reported.m[key]; !fed && seen && old.Int == p.Int && old.Float == p.Float {
			delete(s.retired.m, key)
		} else {
			now.add(p)
		}
	}
	s.reported = now
	out.Merge(&now)
	return errors.Join(errs...)
}
