package tail

import (
	"bufio"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// A state is what is known of a file's relation to the others.
type state int

const (
	// unclassified is a new file that is still too short to determine whether it is a copy.
	unclassified state = iota
	// compressing is an incomplete gzip file, which cannot be classified yet.
	compressing
	// suspected is a file that repeats another, which still exists. It may be a copy
	// whose original is about to be truncated or deleted, or a second log with the same beginning.
	suspected
	// copied is a rotated copy that holds nothing new. If it ever changes, it was not a copy.
	copied
	// followed is a file whose content is being read.
	followed
)

// A file is one inode that has been found in the paths.
type file struct {
	id    ID
	path  string
	named bool
	state state
	snapshot

	original  bool      // it cannot be a copy
	suspicion suspicion // while it is suspected
	content   *content  // nil until it is followed or copied
	baseline  *Backlog  // what it held when following began, until it has a content
	replaced  *file     // the file that had its path before, until it has a content

	deferred   bool // it has changed, and is read once it stops changing
	overBudget bool // the limit on open files had it closed

	pass    int // the latest pass of the listing that found it
	foundAt time.Time
	leftAt  time.Time // when it was found to have left the paths; zero while it is in them
}

// awaitsWriter reports whether the file's writer is expected to finish it.
func (f *file) awaitsWriter() bool {
	isUnfinished := f.state == followed && f.content.status == Unfinished
	return f.state == compressing || isUnfinished
}

// isStalled reports whether the file's writer has left it unfinished.
func (f *file) isStalled() bool { return f.awaitsWriter() && time.Since(f.changedAt) > StallTimeout }

// A snapshot provides the bytes of a file, up to its size at the latest check.
type snapshot struct {
	handle    *os.File // nil while it is closed
	size      int64    // -1 before the first check
	modTime   time.Time
	changedAt time.Time // when a check last found size or modTime changed
	hole      int64     // the NULs before its content
	gzipped   bool
	ends      uint32 // by SumEnds
}

// update records that the open file has changed.
func (s *snapshot) update(info fs.FileInfo) {
	s.size, s.modTime, s.changedAt = info.Size(), info.ModTime(), time.Now()
	s.ends = SumEnds(s.handle, s.size)
}

func (s *snapshot) differs(info fs.FileInfo) bool {
	return info.Size() != s.size || !info.ModTime().Equal(s.modTime)
}

// SumEnds returns a checksum of the first and last bytes within size. If that changes, the file has been rewritten.
func SumEnds(file io.ReaderAt, size int64) (sum uint32) {
	const length = 256
	buf := make([]byte, min(size, length))
	for _, offset := range []int64{0, size - int64(len(buf))} {
		n, _ := file.ReadAt(buf, offset) // a failure shows as a difference
		sum = crc32.Update(sum, crc32.IEEETable, buf[:n])
	}
	return sum
}

// rewritten reports whether the file has lost what it held at the last check.
// Its size alone would miss a file that was truncated and has grown again.
func (s *snapshot) rewritten() bool { return s.size > 0 && SumEnds(s.handle, s.size) != s.ends }

// probe finds where the content begins, and whether it is gzipped.
func (s *snapshot) probe() {
	start := bufio.NewReaderSize(io.NewSectionReader(s.handle, 0, s.size), int(min(s.size, 64<<10)))
	s.hole = lines.SkipHole(start)
	magic, _ := start.Peek(len(lines.GzipMagic))
	s.gzipped = string(magic) == lines.GzipMagic
}

// from returns the content from an offset to the size at the latest check.
func (s *snapshot) from(offset int64) io.Reader {
	if !s.gzipped {
		return io.NewSectionReader(s.handle, s.hole+offset, max(s.size-s.hole-offset, 0))
	}
	decompressed, err := lines.Gunzip(io.NewSectionReader(s.handle, s.hole, s.size-s.hole))
	if err != nil {
		return errorReader{err}
	}
	r := bufio.NewReader(decompressed)
	lines.SkipHole(r)
	if _, err := io.CopyN(io.Discard, r, offset); err != nil {
		return errorReader{err}
	}
	return r
}

type errorReader struct{ error }

func (r errorReader) Read([]byte) (int, error) { return 0, r.error }

// fingerprint returns the fingerprint of up to limit bytes of the content. A read error ends it early.
func (s *snapshot) fingerprint(limit int64) (f fingerprint) {
	_, _ = io.CopyN(&f, s.from(0), limit)
	return f
}

// contentLength returns the length of the content in the file's first bytes.
// For a gzip file, that is 0 unless those bytes are complete members.
func (s *snapshot) contentLength(size int64) int64 {
	if !s.gzipped {
		return size - s.hole
	}
	prefix := *s
	prefix.size = size
	length, err := io.Copy(io.Discard, prefix.from(0))
	if err != nil {
		return 0
	}
	return length
}

// isIncompleteGzip reports whether the file is gzip that lacks its end.
func (s *snapshot) isIncompleteGzip() bool {
	if !s.gzipped {
		return false
	}
	_, err := io.Copy(io.Discard, s.from(0))
	return errors.Is(err, io.ErrUnexpectedEOF)
}
