package metrics

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A Source adds its current values to a collection. Its counters must never fall.
// Calls to one source do not overlap.
type Source func(*Points)

// A Set is a changing collection of sources. The zero value is empty, and all methods are safe for concurrent use.
//
// There is one rule for the life of a series. A current value ends with its source, and a
// counter never ends: the final counts of a removed source stay, and a successor adds to them. No collection
// changes the Set, so it does not matter how many readers there are, or when they collect. What bounds the
// memory is that sources report rows of a [Table], or a fixed set of series.
type Set struct {
	mu      sync.Mutex // never held while a source runs
	members []*member
	final   Points // the counters of the sources that were removed
}

type member struct {
	running sync.Mutex
	source  Source // guarded by running; nil once removed
	reading Points // guarded by running

	// Set.mu guards these.
	last  Points // the latest good reading
	index int    // in Set.members
}

// Add adds a source. The function that removes it may be called more than once, but not by the source.
func (s *Set) Add(source Source) (remove func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &member{source: source, index: len(s.members)}
	s.members = append(s.members, m)
	return func() { s.remove(m) }
}

func (s *Set) remove(m *member) {
	m.running.Lock()
	defer m.running.Unlock()
	if m.source == nil {
		return
	}
	_ = s.read(m) // After a panic, the latest good reading is the final one.
	m.source, m.reading = nil, Points{}

	s.mu.Lock()
	defer s.mu.Unlock()
	end := len(s.members) - 1
	moved := s.members[end]
	s.members[m.index], moved.index = moved, m.index
	s.members = slices.Delete(s.members, end, end+1)

	for i := range m.last.rows {
		r := &m.last.rows[i]
		r.table.addFinal(&s.final, r)
	}
	for _, p := range m.last.points {
		if p.Metric.Kind == schema.Counter {
			s.final.add(p)
		}
	}
	m.last = Points{}
}

func (s *Set) refresh(m *member) error {
	m.running.Lock()
	defer m.running.Unlock()
	return s.read(m)
}

// read runs a source that has not been removed. If it panics, its last reading stays. The caller holds m.running.
func (s *Set) read(m *member) (err error) {
	if m.source == nil {
		return nil
	}
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("source panicked: %v", v)
		}
	}()
	m.reading.reset()
	m.source(&m.reading)
	s.mu.Lock()
	m.last, m.reading = m.reading, m.last
	s.mu.Unlock()
	return nil
}

// Collect adds the values of all sources to out. The error describes sources that panicked.
func (s *Set) Collect(out *Points) error {
	s.mu.Lock()
	members := slices.Clone(s.members)
	s.mu.Unlock()

	var errs []error
	for _, m := range members {
		if err := s.refresh(m); err != nil {
			errs = append(errs, err)
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members { // Those that were removed meanwhile are among the final counts.
		out.Merge(&m.last)
	}
	out.Merge(&s.final)
	return errors.Join(errs...)
}
