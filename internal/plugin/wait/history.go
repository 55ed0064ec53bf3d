package wait

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sort"
	"time"
)

// A history holds the sampled holds of one lock or pool, for the waits that are still to be attributed.
type history struct {
	holds    []Hold // ordered by End, unless unsorted
	unsorted bool
	thinned  int // the length after the last thinning
}

// add appends a hold, and thins the history each time that it has doubled.
// All waits that ended before the given time must have been attributed.
func (hs *history) add(h *Hold, attributedUntil time.Duration) {
	const minLength = 256
	if len(hs.holds) > 2*hs.thinned+minLength {
		hs.thin(attributedUntil, math.MinInt64)
	}
	hs.unsorted = hs.unsorted || len(hs.holds) > 0 && hs.holds[len(hs.holds)-1].End > h.End
	hs.holds = append(hs.holds, *h)
}

// after returns the holds that end after t, in order. A nil history has none.
func (hs *history) after(t time.Duration) []Hold {
	if hs == nil {
		return nil
	}
	if hs.unsorted {
		slices.SortFunc(hs.holds, func(a, b Hold) int { return cmp.Compare(a.End, b.End) })
		hs.unsorted = false
	}
	return hs.holds[sort.Search(len(hs.holds), func(i int) bool { return hs.holds[i].End > t }):]
}

// thin drops the holds that ended before oldest, and resamples the others on a grid of a 64th to a 128th of their age.
// Every wait that is still to be attributed ends after now, so a wait that overlaps a hold is at least as long as the
// hold is old. A history therefore grows with the logarithm of its age.
func (hs *history) thin(now, oldest time.Duration) {
	kept := hs.holds[:0]
	for _, h := range hs.holds {
		grid := max(bits.Len64(uint64(age(h.End, now)))-7, 1)
		if h.End > oldest && h.resample(grid) {
			kept = append(kept, h)
		}
	}
	clear(hs.holds[len(kept):])
	hs.holds, hs.thinned = kept, len(kept)
}
