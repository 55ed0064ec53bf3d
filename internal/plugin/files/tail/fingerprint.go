package tail

import (
	"hash/crc32"
	"slices"
)

// minFingerprint is the length from which contents can be distinguished. Anything shorter cannot hold an item.
const minFingerprint = 16

// A fingerprint identifies a sequence of bytes, and also its prefixes. The zero value is that of no bytes.
type fingerprint struct {
	length int64
	sum    uint32
	// marks holds the checksums of ever longer prefixes, the last of which is markedLength long.
	marks        []uint32
	markedLength int64
}

// Write implements [io.Writer].
func (f *fingerprint) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		// Marks this far apart cover eight ninths of any prefix, and a gigabyte needs under 150.
		nextMark := f.markedLength + max(minFingerprint, f.markedLength/8)
		n := min(int64(len(rest)), nextMark-f.length)
		f.sum = crc32.Update(f.sum, crc32.IEEETable, rest[:n])
		f.length += n
		if f.length == nextMark {
			f.marks, f.markedLength = append(f.marks, f.sum), f.length
		}
		rest = rest[n:]
	}
	return len(p), nil
}

// start returns the checksum of the first minFingerprint bytes, if there are that many.
func (f *fingerprint) start() (sum uint32, ok bool) {
	if len(f.marks) == 0 {
		return 0, false
	}
	return f.marks[0], true
}

// sharesPrefix reports whether two sequences are equal as far as both have marks.
func (f *fingerprint) sharesPrefix(other *fingerprint) bool {
	n := min(len(f.marks), len(other.marks))
	return n > 0 && slices.Equal(f.marks[:n], other.marks[:n])
}
