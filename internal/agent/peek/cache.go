package peek

import "sync"

// A Cache holds a value for each of a few builds of a library, since a host runs many processes of each build.
// The zero value is empty. A Cache is safe for concurrent use.
type Cache[T any] struct {
	mu     sync.Mutex
	values map[cacheKey]T
}

type cacheKey struct {
	build build
	query string // distinguishes the values of one build
}

// Get returns the value for l's build, and calls find if there is none.
// The result of find is cached unless m has failed. If m has failed already, find is not called.
func (c *Cache[T]) Get(m *Memory, l Library, find func() T) T {
	return c.get(m, cacheKey{build: l.build}, find)
}

func (c *Cache[T]) get(m *Memory, key cacheKey, find func() T) T {
	const maxValues = 32
	c.mu.Lock()
	defer c.mu.Unlock()
	value, isCached := c.values[key]
	if isCached || m.Err() != nil {
		return value
	}
	if c.values == nil || len(c.values) == maxValues {
		c.values = make(map[cacheKey]T)
	}
	if value = find(); m.Err() == nil {
		c.values[key] = value
	}
	return value
}
