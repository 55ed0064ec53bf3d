package waitsampler

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

const ms = time.Millisecond

// A fakeProcess gives a subject made-up states, on a clock of its own.
type fakeProcess struct {
	*Subject
	began, now time.Time
}

// emptyMemory is that of a process that has ended.
type emptyMemory struct {
	io.ReaderAt
	io.Closer
}

type failingReader struct{}

func (failingReader) Sample(m *peek.Memory) runtimes.Contention {
	return runtimes.Contention{Waiters: int(m.Uint32(8))}
}

func newFakeProcess() *fakeProcess {
	empty := strings.NewReader("")
	s := newSubject(&runtimes.Lock{Name: "gil", Title: "the GIL"}, failingReader{}, emptyMemory{empty, io.NopCloser(empty)})
	return &fakeProcess{s, s.lastSample, s.lastSample}
}

// sampleAfter lets the given time pass before a sample, of which 10 ms were planned.
func (s *fakeProcess) sampleAfter(after time.Duration, state runtimes.Contention, err error) {
	s.now = s.now.Add(after)
	s.accumulate(sample{state, err, s.now}, 10*ms)
}

func (s *fakeProcess) total() float64 {
	r := s.Reading()
	sum, found := r.Sum(schema.SampledWaitTime)
	if !found {
		return -1
	}
	return sum
}

func TestASampleIsWeightedByTheTimeSinceTheLast(t *testing.T) {
	s, two := newFakeProcess(), runtimes.Contention{Waiters: 2}
	fixture.Equal(t, "at first", s.total(), 0)
	s.sampleAfter(35*ms, two, nil)
	fixture.Near(t, "after a late sample", s.total(), 0.07, 1e-9)
	s.sampleAfter(time.Minute, two, nil)
	fixture.Near(t, "after a stop", s.total(), 0.09, 1e-9)
	s.sampleAfter(10*ms, two, peek.ErrUnknownLayout)
	s.sampleAfter(10*ms, two, nil)
	fixture.Near(t, "after a failed read", s.total(), 0.11, 1e-9)
}

func TestAWrongOffsetRemovesTheValue(t *testing.T) {
	for oneIn, isHealthy := range map[int]bool{1: false, 3: false, 20: true} {
		s := newFakeProcess()
		for i := range 1000 {
			var err error
			if i%oneIn == 0 {
				err = peek.ErrUnknownLayout
			}
			s.sampleAfter(10*ms, runtimes.Contention{Waiters: 1}, err)
		}
		got := []bool{s.total() > 0, s.Reading().Problem == nil}
		fixture.Equal(t, fmt.Sprint("a value and no problem, if one fails in ", oneIn), got, []bool{isHealthy, isHealthy})
	}
}

func TestAProcessThatEndsKeepsItsTotal(t *testing.T) {
	s := newFakeProcess()
	s.sampleAfter(10*ms, runtimes.Contention{Waiters: 1}, nil)
	s.record(s.read(), 10*ms)
	fixture.Equal(t, "closed", s.isClosed(), true)
	fixture.Equal(t, "the total", s.total(), 0.01)
}

func holder(function string, line int, innermost string) runtimes.Holder {
	return runtimes.Holder{Site: callsite.Site{Function: function, File: "app.py", Line: line}, Innermost: innermost}
}

func TestALateHolderGetsASeries(t *testing.T) {
	for name, hog := range map[string]func(int) runtimes.Holder{
		"on one line":       func(int) runtimes.Holder { return holder("hog", 1, "") },
		"with many callees": func(i int) runtimes.Holder { return holder("hog", 1, fmt.Sprint(i)) },
		"on many lines":     func(i int) runtimes.Holder { return holder("hog", i, "") },
	} {
		s := newFakeProcess()
		for i := range 20_000 {
			s.sampleAfter(10*ms, runtimes.Contention{Waiters: 3, Holder: holder(fmt.Sprint("view", i/4), 1, "")}, nil)
		}
		before := maps.Clone(s.holders.seconds)
		for i := range 400 {
			s.sampleAfter(10*ms, runtimes.Contention{Waiters: 3, Holder: hog(i)}, nil)
		}
		var attributed float64
		for h, seconds := range s.holders.seconds {
			if h.Function == "hog" {
				attributed += seconds
			}
		}
		for h, seconds := range before {
			fixture.Equal(t, "a counter has fallen", s.holders.seconds[h] < seconds, false)
		}
		fixture.Near(t, name, attributed, 12, 0.2)
		fixture.Near(t, "the total", s.total(), 612, 1e-6)
		fixture.Equal(t, "is bounded", len(s.holders.seconds) < 160 && len(s.holders.candidates) <= maxCandidates, true)
	}
}

func TestFrozenCgroups(t *testing.T) {
	for _, c := range []struct {
		membership, file, content string
		want                      bool
	}{
		{"0::/shop", "sys/fs/cgroup/shop/cgroup.events", "populated 1\nfrozen 1\n", true},
		{"0::/shop", "sys/fs/cgroup/shop/cgroup.events", "populated 1\nfrozen 0\n", false},
		{"0::/shop", "sys/fs/cgroup/other/cgroup.events", "populated 1\nfrozen 1\n", false},
		{"0::/../shop", "proc/7/root/sys/fs/cgroup/cgroup.events", "populated 1\nfrozen 1\n", true},
		{"6:freezer:/shop\n0::/", "sys/fs/cgroup/freezer/shop/freezer.state", "FROZEN\n", true},
		{"6:freezer:/shop\n0::/", "sys/fs/cgroup/freezer/shop/freezer.state", "THAWED\n", false},
	} {
		root := t.TempDir()
		for name, content := range map[string]string{"proc/7/cgroup": c.membership, c.file: c.content} {
			fixture.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
			fixture.Write(t, filepath.Join(root, name), []byte(content))
		}
		fixture.Equal(t, fmt.Sprint(c), isFrozen(filepath.ToSlash(root)+"/proc/7"), c.want)
	}
}

func TestAPhaseEndsHalfwayBetweenSamples(t *testing.T) {
	s := newFakeProcess()
	waiting := func(method string) runtimes.Thread {
		return runtimes.Thread{ID: 3, State: runtimes.WaitingForLock, Method: method}
	}
	for _, method := range []string{"", "f", "", "g"} {
		s.sampleAfter(10*ms, runtimes.Contention{Threads: []runtimes.Thread{waiting(method)}}, nil)
	}
	s.sampleAfter(20*ms, runtimes.Contention{}, nil)
	phases, idle := s.TakePhases()
	at := s.began.Add
	fixture.Equal(t, "phases", phases, []Phase{{waiting("f"), at(5 * ms), at(35 * ms)}, {waiting("g"), at(35 * ms), at(50 * ms)}})
	fixture.Equal(t, "idle", idle, 20*ms)
}

func TestThePeriodKeepsToTheBudget(t *testing.T) {
	for _, c := range []struct {
		cpu, want time.Duration
		isBusy    bool
	}{{ms / 10, busyPeriod, true}, {ms / 10, quietPeriod, false}, {2 * ms, 100 * ms, true}, {2 * ms, 100 * ms, false}} {
		p, period := pacer{share: 0.02}, time.Duration(0)
		for range 100 {
			period = p.period(c.cpu, c.isBusy)
		}
		fixture.Near(t, fmt.Sprint(c), period.Seconds(), c.want.Seconds(), 1e-4)
	}
}
