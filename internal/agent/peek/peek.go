// Package peek reads the memory and the files of another process.
//
// The process may be another user's, and otelstats often runs as root. So this package only reads, follows no link out
// of the process's root, opens only regular files, and bounds every length and loop that the process controls.
package peek

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"syscall"
)

// ErrUnknownLayout means that memory or a file failed validation, so no value can be taken from it.
var ErrUnknownLayout = errors.New("its layout is not known")

// Open opens a regular file by its absolute path inside a root, such as /proc/PID/root.
func Open(root, path string) (*os.File, error) {
	inside, err := os.OpenRoot(root)
	if err != nil {
		return nil, err
	}
	defer inside.Close()
	path = strings.TrimPrefix(path, "/")
	expected, err := inside.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !expected.Mode().IsRegular() {
		return nil, fmt.Errorf("%q is not a regular file", path)
	}
	// The flags keep the call harmless if a FIFO or a terminal has just replaced the file.
	f, err := inside.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	if opened, err := f.Stat(); err != nil || !os.SameFile(opened, expected) {
		return nil, errors.Join(fmt.Errorf("%q was replaced while it was opened", path), f.Close())
	}
	return f, nil
}

// Memory reads the address space of a 64-bit process. Its error is sticky: after the first failure, every read
// returns zeros, so a caller can make many reads and check [Memory.Err] once.
type Memory struct {
	from io.ReaderAt
	err  error
}

// NewMemory returns a Memory in which an address is an offset.
func NewMemory(from io.ReaderAt) *Memory { return &Memory{from: from} }

// WithMemory calls use with the memory of the process whose directory in /proc is dir, and returns the first failure.
// It needs ptrace access, which Yama can deny even where the mappings are readable.
func WithMemory(dir string, use func(*Memory)) error {
	f, err := OpenMemory(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	m := NewMemory(f)
	use(m)
	return m.Err()
}

// Attempt returns a view of the same memory whose failures do not affect m.
func (m *Memory) Attempt() *Memory { return &Memory{from: m.from, err: m.err} }

// OpenMemory opens the memory of the process whose directory in /proc is dir.
// The error omits the path, so that the same failure in many processes is logged once.
func OpenMemory(dir string) (*os.File, error) {
	f, err := os.Open(dir + "/mem")
	return f, withoutPath(err)
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

// Err returns the first failure.
func (m *Memory) Err() error { return m.err }

// Expect fails with [ErrUnknownLayout] unless ok. It reports whether m is still free of failures.
func (m *Memory) Expect(ok bool) bool {
	if !ok {
		m.Fail(ErrUnknownLayout)
	}
	return m.err == nil
}

// Fail records err, unless m has failed already.
func (m *Memory) Fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// Read fills p from an address.
func (m *Memory) Read(p []byte, address uint64) []byte {
	if m.Expect(address <= math.MaxInt64) {
		_, err := m.from.ReadAt(p, int64(address))
		m.Expect(err == nil) // Nothing is mapped there.
	}
	if m.err != nil {
		clear(p)
	}
	return p
}

// Uint64 returns a pointer or a 64-bit number.
func (m *Memory) Uint64(address uint64) uint64 {
	return binary.NativeEndian.Uint64(m.Read(make([]byte, 8), address))
}

// Uint64s returns an array of n pointers or 64-bit numbers.
func (m *Memory) Uint64s(address, n uint64) []uint64 {
	words := make([]uint64, n)
	_, _ = binary.Decode(m.Read(make([]byte, 8*n), address), binary.NativeEndian, words) // The sizes are equal.
	return words
}

// Uint32 returns a C int.
func (m *Memory) Uint32(address uint64) uint32 {
	return binary.NativeEndian.Uint32(m.Read(make([]byte, 4), address))
}

// Byte returns a C bool, or another single byte.
func (m *Memory) Byte(address uint64) byte { return m.Read(make([]byte, 1), address)[0] }

// Name returns a C string, truncated to 64 bytes. A null pointer gives "".
func (m *Memory) Name(address uint64) string { return m.Text(address, 64) }

// Text is like [Memory.Name], for a string of up to limit bytes.
func (m *Memory) Text(address uint64, limit int) string {
	if address == 0 || !m.Expect(address <= math.MaxInt64) {
		return ""
	}
	buffer := make([]byte, limit)
	n, err := m.from.ReadAt(buffer, int64(address))
	text, _, ended := bytes.Cut(buffer[:n], []byte{0})
	if !ended { // A short read is harmless once the string has ended.
		m.Expect(err == nil)
	}
	return string(text)
}
