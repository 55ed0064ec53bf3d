package files

import (
	"bytes"
	"regexp"
	"strings"
)

// headLen is how much of a file's start is remembered, to know a copy of it.
const headLen = 256

var rotationSuffix = regexp.MustCompile(`([.-]\d[\d_-]*)?(\.gz)?$`)

// originalOf returns the followed file that a new one is named after, as logrotate and gzip name their copies.
func (f *Follower) originalOf(file file) *tail {
	stem := rotationSuffix.ReplaceAllString(file.path, "")
	if !f.polled || file.named || stem == file.path {
		return nil
	}
	if f.known == nil {
		f.known = make(map[string]*tail, len(f.tails))
		for _, t := range f.tails {
			f.known[t.path] = t
		}
	}
	if unpacked := strings.TrimSuffix(file.path, ".gz"); unpacked != file.path && f.known[unpacked] != nil {
		return f.known[unpacked]
	}
	return f.known[stem]
}

// isCopy reports whether the open file repeats the one that it is named after, or is too short yet to tell.
func (f *Follower) isCopy(t *tail) bool {
	if t.original == nil {
		return false
	}
	head := make([]byte, headLen)
	n, _ := t.handle.ReadAt(head, 0) // a failure comes again when the file is read
	t.copied = strings.HasSuffix(t.path, ".gz")
	for _, theirs := range [][]byte{t.original.head, t.original.formerHead} {
		if !t.copied && n < len(theirs) && bytes.HasPrefix(theirs, head[:n]) {
			return true
		}
		t.copied = t.copied || len(theirs) > 0 && bytes.HasPrefix(head[:n], theirs)
	}
	if t.copied {
		t.size, t.modTime = t.info.Size(), t.info.ModTime()
		f.reader.note("skipped %s: it is a rotated copy of %s", t.path, t.original.path)
	}
	t.original = nil
	return t.copied
}
