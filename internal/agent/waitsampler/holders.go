package waitsampler

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

const (
	// The first freeSeries holders each get a series at once. A later holder must first cause some waiting:
	// firstThreshold seconds, which doubles with every doublingSeries series that are added.
	freeSeries, doublingSeries = 128, 16
	firstThreshold             = 0.05

	maxCandidates = 1024
	// halfLife is the half-life of a candidate's seconds, so that many small waits do not add up to a series.
	halfLife = 10 * time.Minute
)

// overflow stands for the holders that have no series.
var overflow = runtimes.Holder{Site: callsite.Site{Function: schema.Overflow}}

// holders sums the waits by their holder. A series is never removed, so no counter falls. A holder that causes
// much waiting always gets a series, yet the cardinality grows only with the logarithm of the total wait.
type holders struct {
	// seconds has a series for each key. The zero key is for waits whose holder is not known.
	seconds map[runtimes.Holder]float64
	// candidates has the recent seconds of holders without a series. They are also counted under a coarser key.
	candidates map[runtimes.Holder]float64
	aged       time.Time
}

func newHolders() holders {
	return holders{seconds: map[runtimes.Holder]float64{{}: 0}, candidates: make(map[runtimes.Holder]float64)}
}

// add attributes a wait to the most specific description of h that has a series. A function whose time is
// spread over many lines or callees thus gets a series before any one of them does.
func (t *holders) add(h runtimes.Holder, seconds float64) {
	line := runtimes.Holder{Site: h.Site}
	function := runtimes.Holder{Site: callsite.Site{Function: h.Function, File: h.File}}
	for _, key := range slices.Compact([]runtimes.Holder{h, line, function}) {
		if t.admit(key, seconds) {
			t.seconds[key] += seconds
			return
		}
	}
	t.seconds[overflow] += seconds
}

// admit reports whether a holder that has just caused some waiting has a series, or gets one now.
func (t *holders) admit(h runtimes.Holder, seconds float64) bool {
	if _, isKnown := t.seconds[h]; isKnown || len(t.seconds) <= freeSeries {
		return true
	}
	threshold := firstThreshold * math.Exp2(float64(len(t.seconds)-freeSeries)/doublingSeries)
	if t.candidates[h] += seconds; t.candidates[h] >= threshold {
		delete(t.candidates, h)
		return true
	}
	if len(t.candidates) > maxCandidates {
		median := slices.Sorted(maps.Values(t.candidates))[maxCandidates/2]
		maps.DeleteFunc(t.candidates, func(_ runtimes.Holder, seconds float64) bool { return seconds <= median })
	}
	return false
}

func (t *holders) age(now time.Time) {
	if now.Sub(t.aged) < halfLife {
		return
	}
	t.aged = now
	for h := range t.candidates {
		t.candidates[h] /= 2
	}
}
