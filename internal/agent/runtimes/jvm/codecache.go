package jvm

import (
	"encoding/binary"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// These bound what a JVM can make otelstats read. A real JVM has up to three heaps.
const (
	maxHeaps = 8
	// maxCodeCache is the most that -XX:ReservedCodeCacheSize allows.
	maxCodeCache = 2 << 30
	// window is how much of a heap is read at once.
	window = 32 << 10
)

// A layout locates the code cache of one JVM.
type layout struct {
	heaps                   uint64 // the address of a pointer to the array of heaps, or to the only heap
	hasOneHeap              bool   // as in JDK 8
	arrayLength, arrayData  uint64 // these and the rest are offsets
	space, segmentShift     uint64 // in a heap
	low, high, highBoundary uint64 // in a heap's space
	blockLength, blockUsed  uint64
	wideLength              bool // a block's length has 8 bytes, and not 4
}

func readLayout(s structs) layout {
	location := s.location
	header := location("HeapBlock::_header")
	lengthKind := s.fields["HeapBlock::Header::_length"].kind
	l := layout{
		heaps:        location("CodeCache::_heaps", "CodeCache::_heap"),
		hasOneHeap:   s.has("CodeCache::_heap"),
		space:        location("CodeHeap::_memory"),
		segmentShift: location("CodeHeap::_log2_segment_size"),
		low:          location("VirtualSpace::_low"),
		high:         location("VirtualSpace::_high"),
		highBoundary: location("VirtualSpace::_high_boundary"),
		blockLength:  header + location("HeapBlock::Header::_length"),
		blockUsed:    header + location("HeapBlock::Header::_used"),
		wideLength:   lengthKind == "size_t",
	}
	if !l.hasOneHeap {
		l.arrayLength = location("GrowableArrayBase::_len", "GenericGrowableArray::_len")
		l.arrayData = location("GrowableArray<int>::_data")
	}
	s.memory.Expect(l.wideLength || lengthKind == "uint32_t")
	s.memory.Expect(l.blockLength <= headerSize-8 && l.blockUsed < headerSize)
	return l
}

// headerSize is enough for a block's header, and no more than the smallest segment.
const headerSize = 16

// A codeCache is the bytes in use and the limit, as "jcmd Compiler.codecache" gives them.
type codeCache struct{ Used, Limit int64 }

// measure walks the code heaps. It can fail if the JVM changes a heap meanwhile.
func (l layout) measure(m *peek.Memory) (c codeCache) {
	count, heaps := uint32(1), l.heaps
	if !l.hasOneHeap {
		array := m.Uint64(l.heaps)
		count, heaps = m.Uint32(array+l.arrayLength), m.Uint64(array+l.arrayData)
	}
	if !m.Expect(count > 0 && count <= maxHeaps) {
		return c
	}
	for i := range uint64(count) {
		heap := m.Uint64(heaps + 8*i)
		space := heap + l.space
		low, high, end := m.Uint64(space+l.low), m.Uint64(space+l.high), m.Uint64(space+l.highBoundary)
		shift := m.Uint32(heap + l.segmentShift)
		fits := low <= high && high <= end && end-low <= uint64(maxCodeCache-c.Limit)
		if !m.Expect(fits && shift >= 4 && shift <= 12) {
			return codeCache{}
		}
		c.Limit += int64(end - low)
		c.Used += l.usedBetween(m, low, high, shift)
	}
	return c
}

// usedBetween sums the used blocks in the committed part of a heap. They lie end to end, and zeros follow the last.
func (l layout) usedBetween(m *peek.Memory, low, high uint64, segmentShift uint32) (used int64) {
	buffer := make([]byte, window)
	var read []byte // from the current block on
	for at := low; high-at >= headerSize; {
		if len(read) < headerSize {
			read = m.Read(buffer[:min(window, high-at)], at)
		}
		segments := uint64(binary.NativeEndian.Uint32(read[l.blockLength:]))
		if l.wideLength {
			segments = binary.NativeEndian.Uint64(read[l.blockLength:])
		}
		isUsed := read[l.blockUsed]
		isBlock := segments <= (high-at)>>segmentShift && isUsed <= 1
		if segments == 0 || !m.Expect(isBlock) {
			break
		}
		size := segments << segmentShift
		used += int64(isUsed) * int64(size)
		at += size
		read = read[min(size, uint64(len(read))):]
	}
	return used
}
