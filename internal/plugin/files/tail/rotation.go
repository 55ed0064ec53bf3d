package tail

import (
	"iter"
	"math"
	"os"
	"path/filepath"
	"time"
)

// A suspicion is the content that a suspected file repeats, and since when.
type suspicion struct {
	of    *content
	since time.Time
	size  int64 // of the file, when it was compared
}

// expired reports whether the original has stayed for longer than it would after being copied.
func (s suspicion) expired(file *file) bool {
	const syncRate = 50 << 20 // bytes a second, for the copy to reach the disk before the original goes
	grace := 2*time.Second + time.Duration(file.size/syncRate)*time.Second
	return time.Since(file.changedAt) > grace || time.Since(s.since) > grace+StallTimeout
}

// classify decides whether a file holds a new content or continues an old one, if that can be determined yet.
//
// A copy repeats a content that has been read, and whose file has since been truncated or removed.
// A file that repeats a content which stays in place is another log with the same beginning.
func (f *Follower) classify(file *file, end ending) {
	if f.continueRewrite(file) {
		return
	}
	if file.original {
		f.begin(file)
		return
	}
	if end == growing && !file.gzipped && file.size-file.hole < minFingerprint {
		return
	}
	if file.state == suspected && end == growing && !file.suspicion.expired(file) {
		f.recheck(file.suspicion.of.file)
		if file.suspicion.of.goneAt.IsZero() && file.size == file.suspicion.size {
			return
		}
	}
	if end == growing && file.isIncompleteGzip() {
		file.state = compressing
		return
	}

	original, theirs := f.findOriginal(file)
	switch {
	case original == nil:
		f.warnIfExtends(file, &theirs)
		f.begin(file)
	case !original.goneAt.IsZero() && original.couldBeCopiedTo(file):
		f.adoptCopy(file, original, theirs)
	case !original.goneAt.IsZero():
		f.config.Note("%s repeats %s, but was written after that had gone, so both are counted",
			file.path, original.path)
		f.begin(file)
	case end == growing && file.state != suspected:
		file.state, file.suspicion = suspected, suspicion{original, time.Now(), file.size}
	case end == growing && !file.suspicion.expired(file):
		file.suspicion.of, file.suspicion.size = original, file.size
	default:
		f.config.Note("%s repeats %s, which is still there, so both are counted; "+
			"if it is a copy, keep it out of the paths", file.path, original.path)
		f.begin(file)
	}
}

// findOriginal returns the content that the file most likely repeats, if any, and the file's own fingerprint.
func (f *Follower) findOriginal(file *file) (original *content, theirs fingerprint) {
	const maxLive = 8 // that are compared, if very many logs have the same beginning
	theirs = file.fingerprint(minFingerprint)
	start, ok := theirs.start()
	if !ok || len(f.byStart[start]) == 0 {
		return nil, theirs
	}
	theirs = file.fingerprint(math.MaxInt64)
	live := 0
	for c := range f.byStart[start] {
		if !c.seen.sharesPrefix(&theirs) {
			continue
		}
		f.recheck(c.file) // the listing of a large directory may be far behind
		likelihood := c.likelihood(file, theirs.length)
		isLessLikely := original != nil && likelihood < original.likelihood(file, theirs.length)
		if likelihood == unrelated || isLessLikely {
			continue
		}
		if likelihood == mayBeCopied {
			live++
		}
		isCompared := likelihood != mayBeCopied || live <= maxLive
		if isCompared && c.isRepeatedBy(file, &theirs) {
			original = c
		}
	}
	return original, theirs
}

// A likelihood ranks the contents that a file repeats by how well their history explains the file.
type likelihood int

const (
	unrelated   likelihood = iota
	goneBefore             // the file was written after the content had gone
	mayBeCopied            // the content is still there, but may be about to go
	wasRemoved             // it was deleted, or left the paths
	wasTruncated
)

func (c *content) likelihood(file *file, length int64) likelihood {
	isShorter, isLonger := length < c.seen.length, length > c.seen.length
	switch {
	case c.goneAt.IsZero():
		// Only logs are copied and then truncated, but anything may be gzipped and then deleted.
		isPlainDocument := c.status == Complete && !file.gzipped
		if isLonger || isPlainDocument {
			return unrelated
		}
		return mayBeCopied
	case file.path == c.path: // the file is from the next run
		return unrelated
	case !c.couldBeCopiedTo(file):
		if isShorter || isLonger {
			return unrelated
		}
		return goneBefore
	case c.truncated:
		return wasTruncated
	case isLonger && c.isOpen(): // it has been read to its end, so no copy has more
		return unrelated
	case isShorter && !file.gzipped: // its writer can outlast the compression, but a plain copy is a move
		return unrelated
	}
	return wasRemoved
}

// couldBeCopiedTo reports whether the file is old enough to have been made from a content that has gone.
func (c *content) couldBeCopiedTo(file *file) bool {
	const compressionTime = 3 * time.Second // after which the plain copy would have been seen, and be the original
	latest := c.goneAt
	if file.gzipped {
		latest = latest.Add(compressionTime)
	}
	return file.path != c.path && !file.modTime.After(latest)
}

// isRepeatedBy reports whether the file begins with all that was read of c, or is itself a prefix of that.
func (c *content) isRepeatedBy(file *file, theirs *fingerprint) bool {
	switch {
	case theirs.length > c.seen.length:
		return file.fingerprint(c.seen.length).sum == c.seen.sum
	case theirs.length == c.seen.length:
		return theirs.sum == c.seen.sum
	case c.isOpen():
		if ours := c.file.fingerprint(theirs.length); !c.file.rewritten() {
			return ours.sum == theirs.sum
		}
	}
	return c.seen.sharesPrefix(theirs) // Once its file has lost c, only the marks can be compared.
}

// adoptCopy makes a file the copy of a content. If the file may hold more than was handled, reading continues in it.
func (f *Follower) adoptCopy(file *file, original *content, theirs fingerprint) {
	f.config.Note("%s is a rotated copy of %s; what was read there is not counted again", file.path, original.path)
	original.wasCopied = true
	if original.isOpen() || original.handler == nil || theirs.length < original.seen.length {
		c := &content{status: Complete, seen: theirs} // so that a copy of the copy is recognized too
		f.attach(file, c, copied)
		f.index(c)
		return
	}
	f.move(original, file)
}

// move continues reading c in a file that begins with all that was read of it.
func (f *Follower) move(c *content, to *file) {
	if former := c.file; former != nil {
		former.overBudget = false
		f.detach(former)
		f.remove(former)
	}
	delete(f.detached, c)
	c.backlog = nil
	f.attach(to, c, followed)
}

// replacedContent returns the content with items that a file has replaced, unless that was only renamed.
func (f *Follower) replacedContent(file *file) *content {
	former := file.replaced
	if former == nil || former.path != file.path {
		return nil
	}
	c := former.content
	if c == nil || c.handler == nil || c.status == NoItems {
		return nil
	}
	if f.recheck(former); c.isOpen() && !isDeleted(c.file.handle) {
		return nil
	}
	return c
}

// continueRewrite reports whether a file has replaced another, and begins with all that was read of that.
// That is how rsync, sed -i and editors change a file.
func (f *Follower) continueRewrite(file *file) bool {
	c := f.replacedContent(file)
	if c == nil {
		return false
	}
	if start := file.fingerprint(minFingerprint); !c.seen.sharesPrefix(&start) {
		return false
	}
	if theirs := file.fingerprint(c.seen.length); theirs.length == c.seen.length && theirs.sum == c.seen.sum {
		f.config.Note("%s was replaced by a file that begins with all of it; that is not counted again", file.path)
		f.move(c, file)
		return true
	}
	if c.status == Active && !c.wasCopied {
		f.config.Hint("%s was replaced, and is read from its start; lines that both files have count twice", file.path)
	}
	return false
}

// awaitsCopy reports whether c is a truncated log whose copy may have lines that were written after the last poll.
func (c *content) awaitsCopy() bool {
	mayBecomeLog := c.status == NoItems && c.named
	isLog := c.status == Active || mayBecomeLog
	return c.truncated && isLog && !c.searched && !c.wasCopied
}

// findCopies waits a while for the copies of truncated logs to appear, and reports those that do not.
// The copy of a named file is seldom in the paths, so the file's directory is searched.
func (f *Follower) findCopies() {
	const searchTime = 3 * time.Second // for the copy to be compressed
	for c := range f.detached {
		if !c.awaitsCopy() {
			continue
		}
		if c.named && f.adoptSibling(c) {
			continue
		}
		if f.closing || time.Since(c.goneAt) > searchTime {
			c.searched = true
			f.config.Hint("%s was truncated, and no copy was found; "+
				"lines written just before that may be missing", c.path)
		}
	}
}

// siblings yields the regular files in the directory of path that are not being followed.
func (f *Follower) siblings(path string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		dir := filepath.Dir(path)
		names, _ := os.ReadDir(dir) // a directory that cannot be listed has none
		for _, name := range names {
			info, err := name.Info()
			entry := Entry{Path: filepath.Join(dir, name.Name()), Info: info}
			if err == nil && info.Mode().IsRegular() && f.files[entry.ID()] == nil && !yield(entry) {
				return
			}
		}
	}
}

// adoptSibling reads the rest of c from a copy in its directory, and reports whether there is one.
func (f *Follower) adoptSibling(c *content) bool {
	for entry := range f.siblings(c.path) {
		if c.goneAt.Sub(entry.Info.ModTime()).Abs() <= StallTimeout && f.trySibling(entry, c) {
			return true
		}
	}
	return false
}

// clockSlack is how far a file's modification time can be behind the clock.
const clockSlack = 50 * time.Millisecond

// trySibling reads the rest of c from a file outside the paths, if that is a copy of it.
func (f *Follower) trySibling(entry Entry, c *content) bool {
	file := f.add(entry)
	defer f.remove(file)
	if f.openFile(file, entry.Info) != nil {
		return false
	}
	f.recordChange(file, entry.Info)
	theirs := file.fingerprint(minFingerprint)
	if !c.seen.sharesPrefix(&theirs) || !c.couldBeCopiedTo(file) || file.isIncompleteGzip() {
		return false
	}
	theirs = file.fingerprint(math.MaxInt64)
	// What a copy has beyond the lines that were read was written after the last check. An older file is another log.
	isAnotherLog := theirs.length > c.seen.length && file.modTime.Before(c.checkedAt.Add(-clockSlack))
	if isAnotherLog || !c.isRepeatedBy(file, &theirs) {
		return false
	}
	f.adoptCopy(file, c, theirs)
	if file.state == followed {
		f.advance(file, ended)
	}
	return true
}
