package runtimes

// Recent is a bounded map that forgets its older half when it is full. The zero value is empty.
type Recent[K comparable, V any] struct{ newer, older map[K]V }

// Put sets a key. The map keeps at least the last n keys, and at most 2n.
func (m *Recent[K, V]) Put(key K, value V, n int) {
	if m.newer == nil || len(m.newer) == n {
		m.newer, m.older = make(map[K]V), m.newer
	}
	m.newer[key] = value
}

// Get returns the value of a key, and whether the map has it.
func (m Recent[K, V]) Get(key K) (value V, found bool) {
	if value, found = m.newer[key]; !found {
		value, found = m.older[key]
	}
	return value, found
}
