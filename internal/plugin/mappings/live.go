package mappings

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"
)

// Of returns the mappings of the process whose directory in /proc is dir.
// Except on Linux, the error wraps [errors.ErrUnsupported].
func Of(dir string) (List, error) { return read(dir + "/maps") }

func read(path string) (List, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("reading a process's mappings needs Linux, not %s: %w",
			runtime.GOOS, errors.ErrUnsupported)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Parse(f)
}

// maxPagemapBytes bounds the memory that is checked page by page. Node reserves 512 MiB for each of its threads.
const maxPagemapBytes = 8 << 30

// Measure returns the code in a running process, given its mappings.
//
// It needs the touched bytes of each large mapping. The process's pagemap gives them for just those mappings. Its smaps
// gives them for all, with an overhead that grows with the heap, so smaps is only the fallback for a pagemap that is
// missing or is another user's.
//
// If unit is larger than a page, the JIT allocates in aligned blocks of that size. The pagemap then gives the
// size of the blocks that have been touched.
func Measure(dir string, l List, unit int64) (Code, error) {
	if !slices.ContainsFunc(l, func(m Mapping) bool { return m.isCode() && m.Size() >= minReservation }) {
		return l.Code(), nil
	}
	detailed, err := l.withTouched(dir+"/pagemap", unit)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, errTooLarge) {
		detailed, err = read(dir + "/smaps")
	}
	return detailed.Code(), err
}

var errTooLarge = errors.New("the mappings are too large to check each page")

// withTouched returns a copy of l that has Touched for the large mappings of code, and for their writable views.
func (l List) withTouched(path string, unit int64) (List, error) {
	pagemap, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	l = slices.Clone(l)
	var total int64
	for i, m := range l {
		mayHoldCode := m.isCode() || m.Backing == Memfd
		if m.Size() < minReservation || !mayHoldCode {
			continue
		}
		if total += m.Size(); total > maxPagemapBytes || m.End > math.MaxInt64 {
			return nil, errTooLarge
		}
		if l[i].Touched, err = touched(pagemap, m.Range, unit); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return l, nil
}

// touched returns the size of the units in a range that have a page which is resident or swapped out.
// A pagemap has one word for each page.
func touched(pagemap *os.File, r Range, unit int64) (bytes int64, err error) {
	const word, present, swapped = 8, 1 << 63, 1 << 62
	page := int64(os.Getpagesize())
	unit = max(unit, page)
	buffer, counted := make([]byte, 32<<10), int64(-1)
	for at, end := int64(r.Start)/page*word, int64(r.End)/page*word; at < end; at += int64(len(buffer)) {
		words := buffer[:min(int64(len(buffer)), end-at)]
		if _, err := pagemap.ReadAt(words, at); err != nil {
			return 0, err
		}
		for i := 0; i < len(words); i += word {
			if binary.NativeEndian.Uint64(words[i:])&(present|swapped) == 0 {
				continue
			}
			if block := (at + int64(i)) / word * page / unit; block != counted {
				bytes, counted = bytes+unit, block
			}
		}
	}
	return bytes, nil
}
