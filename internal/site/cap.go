package site

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/observe"
)

// Ranked returns the sites of m, heaviest first.
func Ranked[V any](m map[Site]V, weight func(V) int64) []Site {
	return slices.SortedFunc(maps.Keys(m), func(a, b Site) int {
		if c := cmp.Compare(weight(m[b]), weight(m[a])); c != 0 {
			return c
		}
		return Compare(a, b)
	})
}

// A Cap gives the first [observe.MaxSeries] sites their own series, for good. The zero value is ready.
type Cap struct{ admitted observe.Cap[Site] }

// Fold returns s if it has its own series, and [Overflow] otherwise.
func (c *Cap) Fold(s Site) Site {
	if s == Overflow || !c.admitted.Admit(s) {
		return Overflow
	}
	return s
}
