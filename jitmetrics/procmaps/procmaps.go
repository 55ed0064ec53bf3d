// Package procmaps measures a JIT from outside, by the anonymous executable mappings of its process.
//
// For stock CPython and Ruby the figure equals the runtime's own to the byte. For the JVM it is the
// code cache that is committed, not that in use. For Julia it means nothing. Pages that a forked
// process shares with its parent count in both.
package procmaps

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"strconv"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
)

// Usage is the size in bytes of a process's anonymous executable mappings.
type Usage struct {
	// ReadOnly is those that cannot be written. CPython and Ruby keep all their JIT code in these.
	ReadOnly int64
	// Writable is the others, where Node and the JVM keep theirs. In CPython they belong to ctypes.
	Writable int64
}

// Total returns the size of both kinds.
func (u Usage) Total() int64 { return u.ReadOnly + u.Writable }

// Process returns the usage of a running process. Except on Linux, the error wraps [errors.ErrUnsupported].
func Process(pid int) (Usage, error) {
	if runtime.GOOS != "linux" {
		return Usage{}, fmt.Errorf("reading a process's mappings needs Linux, not %s: %w", runtime.GOOS, errors.ErrUnsupported)
	}
	f, err := os.Open("/proc/" + strconv.Itoa(pid) + "/maps")
	if err != nil {
		return Usage{}, err
	}
	defer f.Close()
	return Parse(f)
}

// Parse returns the usage in the text of a /proc/PID/maps or smaps file.
func Parse(r io.Reader) (Usage, error) {
	var usage Usage
	in := lines.NewReader(r)
	defer in.Release()
	for {
		number := in.Line()
		line, err := in.Next()
		if errors.Is(err, io.EOF) {
			return usage, nil
		} else if err != nil {
			return Usage{}, err
		}
		if err := usage.add(bytes.TrimSpace(line)); err != nil {
			return Usage{}, fmt.Errorf("line %d: %w", number, err)
		}
	}
}

// add takes a line of the form "START-END PERMS OFFSET DEVICE INODE [NAME]".
func (u *Usage) add(line []byte) error {
	addresses, rest, _ := bytes.Cut(line, []byte(" "))
	if len(line) == 0 || bytes.HasSuffix(addresses, []byte(":")) { // a detail in smaps
		return nil
	}
	from, to, isRange := bytes.Cut(addresses, []byte("-"))
	if !isRange || len(rest) < len("r-xp") {
		return fmt.Errorf("%.40q is no mapping", line)
	}
	if rest[2] != 'x' {
		return nil
	}
	fields := bytes.Fields(rest)
	start, err1 := strconv.ParseUint(string(from), 16, 64)
	end, err2 := strconv.ParseUint(string(to), 16, 64)
	if err1 != nil || err2 != nil || len(fields) < 4 || end < start || end-start > uint64(math.MaxInt64-u.Total()) {
		return fmt.Errorf("%.40q is no mapping", line)
	}
	// A runtime may label its memory, as in [anon:cpython:jit]. Other names are files, or the kernel's.
	if string(fields[3]) != "0" || len(fields) > 4 && !bytes.HasPrefix(fields[4], []byte("[anon:")) {
		return nil
	}
	if rest[1] == 'w' {
		u.Writable += int64(end - start)
	} else {
		u.ReadOnly += int64(end - start)
	}
	return nil
}
