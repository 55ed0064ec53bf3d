package tail

import (
	"math"
	"os"
	"path/filepath"
	"time"
)

// lookBesideNamedFiles looks for the copy of a named file that has just been truncated. The copy is not in
// the paths, but only it has the lines that were written between the last poll and the truncation.
func (f *Follower) lookBesideNamedFiles(last bool) {
	const searchTime = 3 * time.Second // for the copy to be compressed
	for c := range f.history.lost {
		if !c.named || !c.truncated || c.status != Active {
			continue
		}
		if !f.adoptNeighbour(c) && time.Since(c.departed) < searchTime && !last {
			continue
		}
		c.truncated = false
		if !c.wasCopied {
			f.config.Hint("%s was truncated, and no copy was found beside it; lines written just before that may be missing", c.path)
		}
	}
}

// adoptNeighbour reports whether it has found a copy of c in its folder.
func (f *Follower) adoptNeighbour(c *content) bool {
	folder := filepath.Dir(c.path)
	names, _ := os.ReadDir(folder) // without a listing, there is no copy to be had
	for _, name := range names {
		info, err := name.Info()
		if err != nil || !info.Mode().IsRegular() || c.departed.Sub(info.ModTime()).Abs() > Patience {
			continue
		}
		entry := Entry{Path: filepath.Join(folder, name.Name()), Info: info}
		if f.files[entry.ID()] == nil && f.tryNeighbour(entry, c) {
			return true
		}
	}
	return false
}

// tryNeighbour reads the rest of c from a file outside the paths, if that is a copy of it.
func (f *Follower) tryNeighbour(entry Entry, c *content) bool {
	file := f.add(entry)
	defer f.forget(file)
	if f.openFile(file, entry.Info) != nil {
		return false
	}
	f.noteChange(file, entry.Info)
	theirs := fingerprintOf(file.from(0), minKnown)
	if !c.seen.beginsAlike(&theirs) || !c.couldBeCopiedTo(file) || file.isCutShort() {
		return false
	}
	theirs = fingerprintOf(file.from(0), math.MaxInt64)
	if !c.isRepeatedBy(file, &theirs) {
		return false
	}
	f.carryOn(file, c, theirs)
	if file.state == followed {
		f.advance(file, ended)
	}
	c.wasCopied = true
	return true
}
