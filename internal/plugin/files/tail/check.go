package tail

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
)

// renameTimeout is how long a file that has left its path has to appear under another.
const renameTimeout = time.Second

// largeFile is the size from which a file that must be scanned from its start is skipped while it keeps changing.
const largeFile = 1 << 20

func (f *Follower) add(entry Entry) *file {
	file := &file{id: entry.ID(), named: entry.Named, foundAt: time.Now(), snapshot: snapshot{size: -1}}
	isOnlyPath := entry.Named && len(f.config.Paths) == 1
	file.original = isOnlyPath || f.config.IsOriginal(entry.Path)
	f.files[file.id] = file
	f.setPath(file, entry.Path)
	return file
}

// fileOf returns the file that an entry names.
func (f *Follower) fileOf(entry Entry) *file {
	file := f.files[entry.ID()]
	if file == nil {
		return f.add(entry)
	}
	// Unless we hold it open, a deleted file's ID can be reused for a new file.
	mayBeAnother := file.handle == nil && file.path != entry.Path && file.differs(entry.Info)
	expectsWrites := file.state == followed && file.content.status != Complete
	if mayBeAnother && !expectsWrites && file.size >= 0 {
		f.remove(file)
		return f.add(entry)
	}
	f.setPath(file, entry.Path)
	file.leftAt, file.named = time.Time{}, file.named || entry.Named
	if c := file.content; c != nil {
		f.warnIfTemporary(file)
		c.path, c.goneAt, file.replaced = entry.Path, time.Time{}, nil
	}
	return file
}

// setPath records where a file has been found, and which file was there before.
func (f *Follower) setPath(file *file, path string) {
	if previous := f.byPath[path]; previous != file {
		f.unsetPath(file)
		f.byPath[path], file.path, file.replaced = file, path, previous
	}
}

func (f *Follower) unsetPath(file *file) {
	if f.byPath[file.path] == file {
		delete(f.byPath, file.path)
	}
}

// recheck checks a file at its last known path or, if it is no longer there, through its handle.
func (f *Follower) recheck(file *file) {
	if file == nil || f.files[file.id] != file {
		return
	}
	if file.leftAt.IsZero() {
		info, err := os.Stat(file.path)
		if err == nil && (Entry{Path: file.path, Info: info}).ID() == file.id {
			f.check(file, info)
			return
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			f.fail(file.path, err)
			return
		}
		file.leftAt = time.Now()
		if file.content != nil {
			file.content.goneAt = file.leftAt
		}
		f.warnOfRotation(file)
		f.polled[file] = struct{}{}
	}
	// Its writer may not have noticed that it has moved.
	if file.handle != nil {
		if info, err := file.handle.Stat(); err == nil {
			f.check(file, info)
		}
	}
	if time.Since(file.leftAt) > renameTimeout || f.closing {
		f.reportUnreadable(file)
	}
	if time.Since(file.leftAt) > retention && time.Since(file.changedAt) > retention {
		f.remove(file)
	}
}

// reportUnreadable reports a log that has left the paths, if the limit on open files had it closed.
func (f *Follower) reportUnreadable(file *file) {
	if file.overBudget && time.Since(file.changedAt) < retention {
		err := fmt.Errorf("it was moved or deleted, and could not be kept open, so its last lines may be lost; "+
			"at most %d logs are kept open, a quarter of the limit on open files", f.maxOpen)
		f.config.Fail(&fs.PathError{Op: "follow", Path: file.path, Err: err})
	}
	file.overBudget = false
}

// check reads what is new in a file, and applies its timeouts.
func (f *Follower) check(file *file, info fs.FileInfo) {
	began := time.Now()
	changed := file.differs(info)
	if changed || f.isDue(file) {
		if err := f.openFile(file, info); err != nil {
			f.fail(file.path, err)
			return
		}
		defer f.closeIfUnneeded(file)
		if changed {
			f.recordChange(file, info)
		}
		// Scanning a large file from its start at each poll while it is written would take quadratic time.
		isRescanned := file.awaitsWriter() || file.state == suspected
		isBlocked := file.content != nil && file.content.reader != nil
		file.deferred = changed && file.size > largeFile && isRescanned && !isBlocked && !f.closing
		if !file.deferred {
			f.read(file)
		}
	}
	if file.content != nil {
		file.content.checkedAt = began
	}
	isBusy := file.handle != nil && time.Since(file.changedAt) < retention
	hasTimeout := !file.leftAt.IsZero() || file.awaitsWriter() || file.state == suspected
	if isBusy || hasTimeout || file.named || file.deferred {
		f.polled[file] = struct{}{}
	} else {
		delete(f.polled, file)
	}
}

// isDue reports whether an unchanged file must be opened.
func (f *Follower) isDue(file *file) bool {
	switch {
	case file.deferred, file.state == suspected:
		return true
	case f.closing:
		mayHoldMore := file.content == nil || file.content.hasUnhandled()
		return file.state != copied && mayHoldMore
	}
	return file.isStalled()
}

func (f *Follower) endingOf(file *file) ending {
	switch {
	case file.isStalled():
		return ended
	case f.closing && file.content != nil && file.content.wasCopied: // nothing writes to a rotated copy
		return ended
	case f.closing:
		return stopping
	}
	return growing
}

// recordChange updates a file's snapshot, and detaches the file's content if the file no longer holds it.
func (f *Follower) recordChange(file *file, info fs.FileInfo) {
	f.warnOfUnseenLines(file, info)
	isNotACopy := file.state == copied && info.Size() != file.size
	hasLostContent := file.content != nil && file.rewritten()
	if c := file.content; hasLostContent || isNotACopy {
		// A log is appended to, or emptied. Any other file may have been overwritten with the next copy.
		behavesAsLog := c.seen.length > c.existing || info.Size() == 0
		file.original = file.state == followed && !c.wasCopied && behavesAsLog
		if c.goneAt.IsZero() {
			c.truncated = true
			f.warnOfRotation(file)
		}
		f.detach(file)
		file.state = unclassified
	}
	file.update(info)
	if c := file.content; c == nil {
		file.probe()
	} else if c.seen.length < minFingerprint && c.resumeAt == 0 {
		// So little has been read that it may have been the first byte of a hole, or of gzip.
		c.seen = fingerprint{}
		file.probe()
	}
}

// read classifies an open file if necessary, and lets its handler read what is new.
func (f *Follower) read(file *file) {
	end := f.endingOf(file)
	if file.state != followed && file.state != copied {
		f.classify(file, end)
	}
	if file.state == followed {
		f.advance(file, end)
	}
}

// advance lets the handler of a followed file read what is new.
func (f *Follower) advance(file *file, end ending) {
	c := file.content
	if file.gzipped && end == growing {
		if file.isIncompleteGzip() {
			c.status = Unfinished
			return
		}
		end = ended
	}
	if c.backlog != nil {
		c.backlog.File = file.handle
	}
	c.read(f.ctx, file.from(c.offset()), end)
	f.index(c)
}

// remove stops following a file. Its content is remembered for a while, unless following stops.
func (f *Follower) remove(file *file) {
	getsLastRead := f.closing || file.handle != nil
	if c := file.content; c != nil && c.handler != nil && getsLastRead {
		var source io.Reader = strings.NewReader("")
		if file.handle != nil {
			source = file.from(c.offset())
		}
		end := ended
		if f.closing {
			end = f.endingOf(file)
		}
		c.read(f.ctx, source, end)
	}
	if f.closing {
		f.config.Checkpoints.save(file)
	}
	f.detach(file)
	f.closeFile(file)
	f.unsetPath(file)
	file.replaced = nil
	delete(f.polled, file)
	delete(f.files, file.id)
}
