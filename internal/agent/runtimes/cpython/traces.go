package cpython

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
)

// errUnaccounted means that the executors do not account for every byte of the JIT's mappings.
const errUnaccounted = runtimes.Limitation("they do not add up to its mappings, as when another JIT is in the process")

// A trace is the machine code of one executor.
type trace struct {
	identity
	isStub, isValid bool
	// function is kept once it is known, since a dead trace has lost its code object.
	function string
	shape    shape
	parts    parts // zero while unknown
	// isCounted means that it is in the histogram, or belongs to the process that this one was forked from.
	isCounted, arePartsCounted bool
}

// A jit follows the traces of one interpreter from sample to sample. It reads the code of each trace only once.
type jit struct {
	*interpreter
	*layout
	flag         uint64 // the address of interp->jit
	executorType uint64 // 0 until an executor has been seen
	// traces holds, by start, the traces of the latest complete walk, and any that a failed walk has found since.
	traces       map[uint64]*trace
	hasNewTraces bool // since the latest complete walk
}

// walk returns the traces that make up the mappings.
func (j *jit) walk(m *peek.Memory, list mappings.List) ([]*trace, error) {
	listed, traces := j.listedExecutors(m), make([]*trace, 0, len(j.traces))
	for _, mapping := range list {
		if mapping.Backing != mappings.Anonymous || !mapping.Executable || mapping.Writable {
			continue
		}
		for start := mapping.Start; start < mapping.End; {
			t := j.traceAt(m, start, mapping.End, listed[start])
			if t == nil || t.size > mapping.End-start || len(traces) == maxTraces {
				return nil, errUnaccounted
			}
			traces, start = append(traces, t), start+t.size
		}
	}
	j.traces = make(map[uint64]*trace, len(traces))
	for _, t := range traces {
		j.traces[t.start] = t
	}
	if j.hasNewTraces {
		j.hasNewTraces = false
		j.nameSideTraces(m, traces)
	}
	return traces, nil
}

// traceAt returns the trace at start in its current state, or nil. Its executor e is zero if no list has it.
func (j *jit) traceAt(m *peek.Memory, start, end uint64, e executor) *trace {
	t := j.traces[start]
	if e.start != start && t != nil {
		e = j.executorAt(m, t.executor)
	}
	if e.start != start {
		e = j.searchExecutor(m, start, end)
	}
	if t == nil || t.identity != e.identity {
		if t = j.readTrace(m.Attempt(), e.identity); t == nil {
			return nil
		}
		j.traces[start], j.hasNewTraces = t, true
	}
	t.isValid = e.isValid
	if t.function == "" {
		t.function = j.functionName(m, e.code)
	}
	return t
}

// readTrace reads a new trace. It returns nil if there is none, or if the trace was freed or replaced meanwhile.
func (j *jit) readTrace(m *peek.Memory, id identity) *trace {
	const opcodeMask = 0x7fff
	if id.size == 0 || len(j.traces) >= 2*maxTraces {
		return nil
	}
	t := &trace{identity: id, isStub: slices.Contains(j.stubExecutors(m), id.executor)}
	for op := range slices.Chunk(m.Read(make([]byte, opSize*id.ops), j.opsOf(id)), opSize) {
		t.shape.ops = append(t.shape.ops, binary.NativeEndian.Uint16(op)&opcodeMask)
	}
	body := m.Read(make([]byte, id.size), id.start)
	t.shape.lastData, t.shape.used = int64(bytes.LastIndex(body, lastData)), int64(len(bytes.TrimRight(body, "\x00")))
	if !m.Expect(j.executorAt(m, id.executor).identity == id) {
		return nil
	}
	return t
}

// nameSideTraces gives each side trace the function of the trace whose exit leads to it.
func (j *jit) nameSideTraces(m *peek.Memory, traces []*trace) {
	var named []*trace
	nameless := make(map[uint64]*trace) // by executor
	for _, t := range traces {
		switch {
		case !t.isValid || t.isStub:
		case t.function == "":
			nameless[t.executor] = t
		default:
			named = append(named, t)
		}
	}
	for i := 0; i < len(named) && len(nameless) > 0; i++ {
		for _, address := range j.sideExecutors(m, named[i].identity) {
			if side := nameless[address]; side != nil {
				side.function, named = named[i].function, append(named, side)
				delete(nameless, address)
			}
		}
	}
}
