package tail

import (
	"io/fs"
	"path/filepath"
	"strings"
	"time"
)

// These warnings are for rotations that may lose or repeat lines. They do not change what is read.

// warnOfRotation is called when a file has been truncated, or has left its path.
// Following a directory finds all rotated copies, but following a name does not.
func (f *Follower) warnOfRotation(file *file) {
	switch c := file.content; {
	case c != nil && c.named && c.status == Active:
		f.config.Hint("%s was rotated or replaced; lines are missed if it is rotated twice between two polls, "+
			"or while it seems empty, unless you follow its directory", c.path)
	case file.named && file.baseline != nil:
		f.config.Hint("%s was moved or deleted before it was first read, so lines may be missing", file.path)
	}
}

// warnOfUnseenLines is called when a file has changed. It warns if lines may have come and gone between two polls.
// Until a named log has been seen with content, its rotation shows only in the names and times of its siblings.
func (f *Follower) warnOfUnseenLines(file *file, info fs.FileInfo) {
	if file.named && file.size == 0 && info.Size() == 0 {
		f.config.Hint("%s was written to, but is empty again; lines written just now may be missing", file.path)
		return
	}
	if !f.unseen[file.path] {
		return
	}
	f.unseen[file.path] = info.Size() == 0
	for _, sibling := range f.newSiblings(file.path) {
		if isRotatedName(sibling.Info.Name(), filepath.Base(file.path)) {
			f.config.Hint("%s may have been rotated to %s before it was first read, so lines may be missing; "+
				"follow its directory to read them", file.path, sibling.Path)
			f.unseen[file.path] = false
			return
		}
	}
}

// newSiblings returns the siblings of path that have been written since following began.
// It lists a directory once in a poll, since a shell's pattern can name thousands of its files.
func (f *Follower) newSiblings(path string) []Entry {
	dir := filepath.Dir(path)
	found, isListed := f.newInDir[dir]
	if !isListed {
		for sibling := range f.siblings(path) {
			if sibling.Info.Size() > 0 && sibling.Info.ModTime().After(f.started) {
				found = append(found, sibling)
			}
		}
		f.newInDir[dir] = found
	}
	return found
}

// isRotatedName reports whether name is one that rotation gives to log, as app.log.1 and app.1.log for app.log.
func isRotatedName(name, log string) bool {
	ext := filepath.Ext(log)
	rest, hasStem := strings.CutPrefix(name, strings.TrimSuffix(log, ext))
	before, after, hasExt := strings.Cut(rest, ext)
	isNumber := strings.Trim(before, "0123456789T._-") == "" // or a date, or empty
	return hasStem && hasExt && isNumber && strings.IndexAny(before+after, "._-") == 0
}

// warnIfExtends is called for a new log. It warns if that begins with all of another, as a copy with more lines does.
func (f *Follower) warnIfExtends(file *file, theirs *fingerprint) {
	start, _ := theirs.start()
	for c := range f.byStart[start] {
		mayExtend := c.status == Active && c.path != file.path && c.seen.length < theirs.length
		if mayExtend && c.seen.sharesPrefix(theirs) && c.isRepeatedBy(file, theirs) {
			f.config.Hint("%s begins with all of %s, and both are counted; "+
				"if it is a copy, keep it out of the paths", file.path, c.path)
			return
		}
	}
}

// warnIfTemporary is called when a file with a content has been found, perhaps at a new path. It warns if
// the file is new and has replaced a log with the same start, as the temporary file of sed -i does.
func (f *Follower) warnIfTemporary(file *file) {
	c, former := file.content, f.replacedContent(file)
	if former == nil || former.status != Active || c.handler == nil || time.Since(file.foundAt) > StallTimeout {
		return
	}
	ours, _ := former.seen.start()
	if theirs, _ := c.seen.start(); ours == theirs {
		f.config.Hint("%s was replaced by %s, which had already been read; lines that both files have count twice",
			file.path, c.path)
	}
}
