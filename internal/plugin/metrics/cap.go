package metrics

import (
	"cmp"
	"sync"
)

// MaxSeries is the number of names of one kind, or of sites from one source, that get their own series.
const MaxSeries = 256

// A Cap is a cardinality limit that permanently admits the first distinct keys.
// The zero value has admitted none, and is safe for concurrent use.
type Cap[K comparable] struct {
	// Limit is the number of keys. If it is zero, there are [MaxSeries].
	Limit int

	mu       sync.Mutex
	admitted map[K]struct{}
}

// Admit reports whether key has its own series.
func (c *Cap[K]) Admit(key K) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.admitted[key]; ok {
		return true
	}
	if len(c.admitted) >= cmp.Or(c.Limit, MaxSeries) {
		return false
	}
	if c.admitted == nil {
		c.admitted = make(map[K]struct{})
	}
	c.admitted[key] = struct{}{}
	return true
}

// LockLimits holds the cardinality limits of the lock metrics. The zero value has admitted nothing.
type LockLimits struct {
	Names   Cap[LockKey]
	Holders Cap[LockKey]
}

// A LockKey identifies a series of the lock metrics. Holder is empty in those of the lock itself.
type LockKey struct{ Name, Kind, Holder string }
