package collect

// MaxSeries is the number of lock names, or of sites from one source, that get their own series.
const MaxSeries = 256

// A Cap admits the first [MaxSeries] distinct keys, for good. The zero value has admitted none.
type Cap[K comparable] struct {
	admitted map[K]struct{}
}

// Admit reports whether key has its own series.
func (c *Cap[K]) Admit(key K) bool {
	if _, ok := c.admitted[key]; ok {
		return true
	}
	if len(c.admitted) >= MaxSeries {
		return false
	}
	if c.admitted == nil {
		c.admitted = make(map[K]struct{})
	}
	c.admitted[key] = struct{}{}
	return true
}
