package launch

import (
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/waitsampler"
)

// An episode holds the compilations and waits since Julia's compiler was last seen at rest.
//
// Julia tells of a compilation only at its end, and never on which thread it ran.
// So how they belong together is worked out from their times, once they have all ended.
type episode struct {
	compilations []*compilation
	waits        []*wait
}

// A compilation is one whose true times are known.
type compilation struct {
	*files.Compilation
	order    int // of its code
	waits    []*wait
	children []*compilation
}

type wait struct {
	waitsampler.Wait
	waiting *compilation // nil if it has no statement
}

func (e *episode) size() int { return len(e.compilations) + len(e.waits) }

func overlap(c *compilation, w *wait) time.Duration {
	return min(c.End.Sub(w.Start), w.End.Sub(c.Start()), c.Duration, w.End.Sub(w.Start))
}

// coversMost reports whether c lasted for most of w.
func (c *compilation) coversMost(w *wait) bool { return 2*overlap(c, w) > w.End.Sub(w.Start) }

// waitedAt reports whether c's thread was waiting at a time.
func (c *compilation) waitedAt(t time.Time) bool {
	return slices.ContainsFunc(c.waits, func(w *wait) bool { return w.Start.Before(t) && t.Before(w.End) })
}

// findWaiting gives each wait to the compilation that began nearest to when its thread entered the compiler.
func (e *episode) findWaiting() {
	// A wait's times can be out by half of the sampler's longest pause, and by more on a busy machine.
	const tolerance = 60 * time.Millisecond
	for _, w := range e.waits {
		nearest := tolerance
		for _, c := range e.compilations {
			isAnothers := len(c.waits) > 0 && c.waits[0].Thread != w.Thread
			distance := c.Start().Sub(w.Entered).Abs()
			if !isAnothers && c.coversMost(w) && distance < nearest {
				w.waiting, nearest = c, distance
			}
		}
		if w.waiting != nil {
			w.waiting.waits = append(w.waiting.waits, w)
		}
	}
}

// holding returns the compilation that went on for most of a wait, without waiting itself.
// Of several, it is the oldest.
func (e *episode) holding(w *wait) (oldest *compilation) {
	middle := w.Start.Add(w.End.Sub(w.Start) / 2)
	for _, c := range e.compilations {
		isOlder := oldest == nil || c.Start().Before(oldest.Start())
		if isOlder && c.coversMost(w) && !c.waitedAt(middle) {
			oldest = c
		}
	}
	return oldest
}

// encloses reports whether inner ran on c's thread, as a part of it. That can happen only during inference, under
// the compiler's lock. Another thread's compilation lies within c only while c waits, or has reached LLVM.
func (c *compilation) encloses(inner *compilation) bool {
	// The trace rounds to 0.1 ms. LLVM takes longer than leastGap, so ends that are closer were linked together.
	const rounding, leastGap = 500 * time.Microsecond, time.Millisecond
	isWithin := c.Start().Sub(inner.Start()) < rounding && c.End.Sub(inner.End) >= leastGap
	return isWithin && inner.order < c.order && !c.waitedAt(inner.End.Add(-inner.Duration/2))
}

// nest returns the outermost compilations.
func (e *episode) nest() (outermost []*compilation) {
	slices.SortStableFunc(e.compilations, func(a, b *compilation) int { return a.End.Compare(b.End) })
	for _, c := range e.compilations {
		outermost = slices.DeleteFunc(outermost, func(earlier *compilation) bool {
			isChild := c.encloses(earlier)
			if isChild {
				c.children = append(c.children, earlier)
			}
			return isChild
		})
		outermost = append(outermost, c)
	}
	return outermost
}

// tell gives a tree in the order of a trace, in which a parent follows its children.
func (c *compilation) tell(to files.Items, level int) {
	for _, child := range c.children {
		child.tell(to, level+1)
	}
	c.Level, c.HasLevel, c.Nested = level, true, level > 0
	to.Take(c.Compilation)
}

// end gives all that the episode holds, and empties it.
func (e *episode) end(to files.Items, describe func(*waitsampler.Wait) *files.CompileWait) {
	e.findWaiting()
	for _, c := range e.nest() {
		c.tell(to, 0)
	}
	for _, w := range e.waits {
		if !w.IsLong() {
			continue
		}
		item := describe(&w.Wait)
		if w.waiting != nil {
			item.Waiting = w.waiting.Compilation
		}
		if holding := e.holding(w); holding != nil {
			item.Holding = holding.Compilation
		}
		to.Take(item)
	}
	*e = episode{}
}
