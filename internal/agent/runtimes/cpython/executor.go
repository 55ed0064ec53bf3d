package cpython

import (
	"encoding/binary"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// These bound what a process can make otelstats read. A real trace has a few thousand micro-ops at most.
const (
	maxTraces    = 1 << 16
	maxTraceSize = 16 << 20
	maxOps       = 1 << 16
	// maxSearched is how much of a trace is searched for the pointer to its executor.
	maxSearched = 16 << 10
)

// An identity distinguishes a trace from a later trace at the same address. It is the immutable part of its executor.
type identity struct {
	start, size, executor uint64
	exits, ops            uint32
}

// An executor is the header of the object that owns a trace.
type executor struct {
	identity
	isValid    bool
	code, next uint64
}

// executorAt reads the executor at an address. Its identity is zero if the object is not an executor with a trace.
func (j *jit) executorAt(m *peek.Memory, address uint64) executor {
	m = m.Attempt()
	data := m.Read(make([]byte, executorSize), address)
	word := func(offset uint64) uint64 { return binary.NativeEndian.Uint64(data[offset:]) }
	id := identity{
		start: word(j.start), size: word(j.size), executor: address,
		exits: binary.NativeEndian.Uint32(data[j.exitCount:]), ops: binary.NativeEndian.Uint32(data[j.opCount:]),
	}
	if j.executorType == 0 && j.typeNameAt(m, word(j.objectType)) == "uop_executor" {
		j.executorType = word(j.objectType)
	}
	isExecutor := j.executorType != 0 && word(j.objectType) == j.executorType && word(opsOffset) == j.opsOf(id)
	isBounded := id.size > 0 && id.size <= maxTraceSize && id.size%pageSize == 0 && max(id.exits, id.ops) <= maxOps
	if !isExecutor || !isBounded {
		id = identity{}
	}
	return executor{id, data[validOffset]&j.validMask != 0, word(j.code), word(j.next)}
}

// opsOf returns the address of an executor's micro-ops, which follow its exits.
func (j *jit) opsOf(id identity) uint64 { return id.executor + j.exits + exitSize*uint64(id.exits) }

// listedExecutors returns the executors in the interpreter's own lists, by the start of their traces.
// Some may be missing, since the lists change while they are read.
func (j *jit) listedExecutors(m *peek.Memory) map[uint64]executor {
	listed, addresses := make(map[uint64]executor, len(j.traces)), j.stubExecutors(m)
	if j.array != 0 {
		array := m.Attempt().Uint64s(j.flag+j.array, 2)
		addresses = append(addresses, m.Attempt().Uint64s(array[0], min(array[1], maxTraces))...)
	}
	for _, address := range addresses {
		e := j.executorAt(m, address)
		listed[e.start] = e
	}
	for _, head := range j.chains {
		visited := make(map[uint64]bool) // A list that changes meanwhile can seem to be a loop.
		for address := m.Attempt().Uint64(j.flag + head); address != 0 && !visited[address] && len(visited) < maxTraces; {
			visited[address] = true
			e := j.executorAt(m, address)
			listed[e.start], address = e, e.next
		}
	}
	return listed
}

// stubExecutors returns the addresses of the executors that all traces share.
func (j *jit) stubExecutors(m *peek.Memory) (addresses []uint64) {
	for _, offset := range j.stubs {
		addresses = append(addresses, m.Attempt().Uint64(j.flag+offset))
	}
	return addresses
}

// searchExecutor finds the executor of a trace that is in no list, such as a dead trace in 3.14, by the pointer in
// the trace's code. It returns the zero executor if there is none.
func (j *jit) searchExecutor(m *peek.Memory, start, end uint64) executor {
	const maxCandidates, pointerAt, instructionSize = 256, 2, 10
	code, candidates := m.Attempt().Read(make([]byte, min(end-start, maxSearched)), start), 0
	for ; len(code) >= instructionSize && candidates < maxCandidates; code = code[1:] {
		if isMovabs := code[0]&0xfe == 0x48 && code[1]&0xf8 == 0xb8; !isMovabs {
			continue
		}
		candidates++
		if e := j.executorAt(m, binary.NativeEndian.Uint64(code[pointerAt:])-j.selfPointer); e.start == start {
			return e
		}
	}
	return executor{}
}

// sideExecutors returns the addresses of the executors that a trace's exits lead to.
func (j *jit) sideExecutors(m *peek.Memory, id identity) (addresses []uint64) {
	exits := m.Attempt().Read(make([]byte, exitSize*id.exits), id.executor+j.exits)
	for exit := range slices.Chunk(exits, exitSize) {
		addresses = append(addresses, binary.NativeEndian.Uint64(exit[exitTarget:]))
	}
	return addresses
}
