package ruby

import (
	"encoding/binary"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// A ractor has two circular lists, each followed by its length: first all its threads, and then the ready queue, whose
// threads wait for the GVL. Their offsets differ between patch releases, so they are found by that shape.
const (
	ractorSize = 512
	listSize   = 24
	maxThreads = 1 << 16
)

const errRactors = runtimes.Limitation("the process has one for each Ractor")

// A gvl reads the ready queue of the main ractor.
type gvl struct {
	variable uint64 // ruby_single_main_ractor, which is null once there is a second
	ractor   uint64
	offsets  listOffsets
}

type listOffsets struct{ threads, queue uint64 }

func findGVL(t *runtimes.Target, m *peek.Memory) runtimes.LockReader {
	g := &gvl{variable: supportedLibrary(t, m).Variables("ruby_single_main_ractor")[0].Address}
	switch g.ractor = m.Uint64(g.variable); {
	case g.ractor != 0:
		g.offsets = g.findLists(m)
	case t.IsStarting(runtimes.SetUpTime):
		m.Fail(runtimes.ErrNotRunning)
	default:
		m.Fail(errRactors)
	}
	return g
}

// findLists returns the first pair of lists in the ractor. It tries several times, since a try skips a changing list.
func (g *gvl) findLists(m *peek.Memory) (best listOffsets) {
	const tries = 20
	for range tries {
		found := g.tryLists(m)
		isEarlier := best.queue == 0 || found.queue < best.queue
		if found.queue != 0 && isEarlier {
			best = found
		}
	}
	m.Expect(best.queue != 0)
	return best
}

func (g *gvl) tryLists(m *peek.Memory) (found listOffsets) {
	ractor := m.Read(make([]byte, ractorSize), g.ractor)
	for at := uint64(8); at+listSize <= ractorSize; at += 8 {
		l := g.listAt(ractor, at)
		switch {
		case !l.isWhole(m.Attempt()):
		case found.threads != 0:
			found.queue = at
			return found
		case l.length > 0:
			found.threads = at
		}
	}
	return listOffsets{}
}

// Sample implements [runtimes.LockReader].
func (g *gvl) Sample(m *peek.Memory) runtimes.Contention {
	if m.Uint64(g.variable) != g.ractor {
		m.Fail(errRactors)
	}
	ractor := m.Read(make([]byte, ractorSize), g.ractor)
	threads, queue := g.listAt(ractor, g.offsets.threads), g.listAt(ractor, g.offsets.queue)
	m.Expect(threads.isPlausible() && queue.isPlausible() && queue.length <= threads.length)
	return runtimes.Contention{Waiters: int(queue.length)}
}

// A list is the head of a circular list, with the length that follows it.
type list struct {
	head, first, last uint64
	length            uint32
}

func (g *gvl) listAt(ractor []byte, at uint64) list {
	order, fields := binary.NativeEndian, ractor[at:]
	return list{g.ractor + at, order.Uint64(fields), order.Uint64(fields[8:]), order.Uint32(fields[16:])}
}

// isPlausible compares the length with the head alone.
func (l list) isPlausible() bool {
	isEmpty, hasOneAtMost := l.first == l.head, l.first == l.last
	return isEmpty == (l.length == 0) && hasOneAtMost == (l.length <= 1) && l.length <= maxThreads
}

// isWhole follows the links, but only for as many steps as are likely to finish before the list changes.
func (l list) isWhole(m *peek.Memory) bool {
	const maxSteps = 64
	if !l.isPlausible() || m.Uint64(l.first+8) != l.head || m.Uint64(l.last) != l.head {
		return false
	}
	node, steps := l.first, uint32(0)
	for ; node != l.head && steps < maxSteps; steps++ {
		node = m.Uint64(node)
	}
	return m.Err() == nil && steps == min(l.length, maxSteps)
}
