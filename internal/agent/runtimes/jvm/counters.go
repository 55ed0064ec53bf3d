package jvm

import (
	"bytes"
	"encoding/binary"
)

// maxCountersSize is the most that the JVM allows for its counters file.
const maxCountersSize = 2 << 20

// counters holds the compiler's counters from the JVM's hsperfdata. Without a compiler, the numbers are zero.
type counters struct {
	Version          string // of Java, as in 25.0.2
	VMName           string // as in OpenJDK 64-Bit Server VM
	Began            int64  // distinguishes this JVM from any other
	HasCompiler      bool
	Compiled, Failed int64
	Seconds          float64 // in compilations, summed over threads
	Bytes, CodeBytes int64   // of all methods ever compiled, and of their machine code
}

type prologue struct {
	Magic                               [4]byte
	ByteOrder, Major, Minor, Accessible uint8
	Used, Overflow                      uint32
	Modified                            uint64
	FirstEntry, Entries                 uint32
}

type entryHeader struct {
	Length, NameOffset, VectorLength uint32
	Type, Flags, Units, Variability  uint8
	DataOffset                       uint32
}

// parseCounters reads the content of a counters file. It reports false until the JVM has set up its compilers.
func parseCounters(data []byte) (c counters, ok bool) {
	numbers, texts := parseEntries(data)
	c.Version, c.VMName = texts["java.property.java.version"], texts["java.property.java.vm.name"]
	c.Began = numbers["sun.rt.createVmBeginTime"]
	if _, c.HasCompiler = numbers["sun.ci.totalCompiles"]; !c.HasCompiler {
		hasStarted := numbers["sun.rt.vmInitDoneTime"] > 0
		return c, hasStarted
	}
	ok = true
	number := func(name string) int64 {
		n, found := numbers[name]
		ok = ok && found && n >= 0
		return n
	}
	c.Compiled, c.Failed = number("sun.ci.totalCompiles"), number("sun.ci.totalBailouts")
	c.Bytes, c.CodeBytes = number("sun.ci.nmethodSize"), number("sun.ci.nmethodCodeSize")
	ticks, frequency := number("java.ci.totalTime"), number("sun.os.hrt.frequency")
	if !ok || frequency == 0 {
		return counters{}, false
	}
	c.Seconds = float64(ticks) / float64(frequency)
	return c, true
}

// follow reports whether c can be later counters of the same JVM. Any can follow the zero value.
func (c counters) follow(earlier counters) bool {
	isSameJVM := c.Began == earlier.Began && c.HasCompiler == earlier.HasCompiler
	haveRisen := c.Compiled >= earlier.Compiled && c.Failed >= earlier.Failed && c.Seconds >= earlier.Seconds
	continues := isSameJVM && haveRisen
	return earlier.Began == 0 || continues
}

// parseEntries returns the counters by name, or nil for malformed data. They have this machine's byte order.
func parseEntries(data []byte) (numbers map[string]int64, texts map[string]string) {
	var p prologue
	_, err := binary.Decode(data, binary.NativeEndian, &p)
	isKnown := string(p.Magic[:]) == "\xca\xfe\xc0\xc0" && p.Major == 2
	if err != nil || !isKnown || p.Accessible == 0 || uint64(p.FirstEntry) > uint64(len(data)) {
		return nil, nil
	}
	numbers, texts = make(map[string]int64), make(map[string]string)
	rest := data[p.FirstEntry:]
	for range p.Entries {
		var h entryHeader
		size, err := binary.Decode(rest, binary.NativeEndian, &h)
		fits := h.Length >= uint32(size) && uint64(h.Length) <= uint64(len(rest))
		if err != nil || !fits || max(h.NameOffset, h.DataOffset) > h.Length {
			return nil, nil
		}
		name, value := cString(rest[h.NameOffset:h.Length]), rest[h.DataOffset:h.Length]
		switch {
		case h.Type == 'J' && h.VectorLength == 0 && len(value) >= 8:
			numbers[name] = int64(binary.NativeEndian.Uint64(value))
		case h.Type == 'B':
			texts[name] = cString(value)
		}
		rest = rest[h.Length:]
	}
	return numbers, texts
}

func cString(data []byte) string {
	text, _, _ := bytes.Cut(data, []byte{0})
	return string(text)
}
