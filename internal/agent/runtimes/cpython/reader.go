package cpython

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

const (
	// flagTime is how long CPython may take to enable its JIT, which it does after it has imported site.
	flagTime = 500 * time.Millisecond
	// fewTraces is the number of traces up to which even an idle process is read at each sample.
	fewTraces = 100
	// maxFailedWalks is the number of consecutive failures that a busy JIT may cause.
	maxFailedWalks = 12
)

// errNoJIT is for a version before 3.13. It is not reported.
const errNoJIT = runtimes.Unsupported("its version has no JIT")

// A reader reads the JIT of one process.
type reader struct {
	search      runtimes.Search[*jit]
	splitter    splitter
	totals      traceTotals
	failedWalks int
	latest      runtimes.Reading
}

var jitDump = regexp.MustCompile(`^jit-\d+\.dump$`)

// Read implements [runtimes.Reader].
func (r *reader) Read(t *runtimes.Target) runtimes.Reading {
	for _, ancestor := range t.Ancestors {
		if parent, ok := ancestor.(*reader); ok {
			r.totals.inherited = append(r.totals.inherited, parent.totals.recent)
		}
	}
	j, err := r.search.Get(t, findJIT)
	if err == nil && t.IsIdle && r.failedWalks == 0 && len(j.traces) > fewTraces {
		return r.latest
	}
	reading := runtimes.Reading{
		Source: "executors",
		Hint:   "if its JIT is off, set PYTHON_JIT=1, with a build of CPython 3.13 or later that has the JIT",
	}
	// The trampolines of -X perf and -X perf_jit are not JIT code, and the JIT is off while they are in use.
	if t.HasTrampolines || runtimes.HasFile(t.Mappings, jitDump) {
		reading.Hint = "its JIT is off while it runs with -X perf or -X perf_jit"
	} else {
		reading.Committed = t.Code.ReadOnly
	}
	if err == nil {
		err = t.WithMemory(func(m *peek.Memory) { m.Fail(r.read(&reading, t, m, j)) })
	}
	isBusy := errors.Is(err, errUnaccounted) && r.failedWalks < maxFailedWalks
	if !isBusy && !errors.Is(err, errNoJIT) {
		reading.Problem = runtimes.Explain("CPython's traces", err)
	}
	reading.Seen = r.totals.seen
	r.latest = reading
	return reading
}

func (r *reader) read(reading *runtimes.Reading, t *runtimes.Target, m *peek.Memory, j *jit) error {
	value, isFinalizing := m.Byte(j.flag), j.isFinalizing(m)
	if !m.Expect(value <= 1) {
		return m.Err()
	}
	isOn := value == 1
	mayNotBeSet := !isOn && t.IsStarting(flagTime)
	if isFinalizing || mayNotBeSet {
		return runtimes.ErrNotRunning
	}
	reading.AddState(schema.JITEnabled, isOn)
	if !isOn {
		return nil // Any code in its mappings is another JIT's.
	}

	traces, err := j.walk(m, t.Mappings)
	if err != nil {
		r.failedWalks++
		reading.IsStale = true
		return err
	}
	r.failedWalks = 0
	hasParts, err := r.splitter.split(m, j, traces)
	r.totals.count(traces)
	addTraces(reading, traces, hasParts)
	return err
}

func findJIT(t *runtimes.Target, m *peek.Memory) (*jit, error) {
	in := findInterpreter(t, m, 13, errNoJIT)
	l, isKnown := layouts[in.minor]
	if !isKnown {
		m.Fail(runtimes.Unsupported(fmt.Sprintf("this is 3.%d, and only 3.14 and 3.15 are known", in.minor)))
	}
	flag := in.address + flagOffsets.Get(m, in.library, func() uint64 { return findFlag(m, in, l.commonConsts) })
	return &jit{interpreter: in, layout: l, flag: flag, traces: make(map[uint64]*trace)}, m.Err()
}

// addTraces adds values that sum to the mappings. Without parts, the bytes are split by state alone.
func addTraces(reading *runtimes.Reading, traces []*trace, hasParts bool) {
	var stubs int64
	for state, isValid := range map[string]bool{"valid": true, "dead": false} {
		var count, bytes int64
		var sum parts
		for _, t := range traces {
			switch {
			case t.isValid != isValid:
			case t.isStub:
				stubs += int64(t.size)
			default:
				count, bytes = count+1, bytes+int64(t.size)
				sum = parts{sum.code + t.parts.code, sum.data + t.parts.data, sum.padding + t.parts.padding}
			}
		}
		inState := schema.TraceState.String(state)
		reading.Add(schema.TraceCount, float64(count), inState)
		if !hasParts {
			reading.Add(schema.JITUsage, float64(bytes), inState)
			continue
		}
		reading.Add(schema.JITUsage, float64(sum.code), schema.MemoryType.String("code"), inState)
		reading.Add(schema.JITUsage, float64(sum.data), schema.MemoryType.String("data"), inState)
		reading.Add(schema.JITUsage, float64(sum.padding), schema.MemoryType.String("padding"), inState)
	}
	if stubs > 0 {
		reading.Add(schema.JITUsage, float64(stubs), schema.MemoryType.String("other"))
	}
}
