package tail

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"strings"
)

// listedPerPoll limits the entries that one poll checks, so that a large directory takes about 1% of a core.
// Its listing then takes many polls. The logs that are being written are still checked in each.
const listedPerPoll = 400

// A listing makes passes over all the paths. A pass may be spread over several polls.
type listing struct {
	pass       int
	next       func() (Entry, error, bool) // nil between passes
	stop       func()
	exhaustive bool           // this pass must end in the next poll
	failedIn   map[string]int // the last pass in which each path had an error, if that is this one or the one before
}

func (l *listing) endPass() {
	if l.stop != nil {
		l.stop()
	}
	l.next, l.stop = nil, nil
}

// entries yields all that is in the paths.
func (f *Follower) entries(yield func(Entry, error) bool) {
	for _, path := range f.config.Paths {
		for entry, err := range Walk(path) {
			if !yield(entry, err) {
				return
			}
		}
	}
}

func (f *Follower) wants(entry Entry) bool {
	return entry.Info.Mode().IsRegular() && !entry.Info.ModTime().Before(f.config.Since)
}

// list continues the current pass, or starts the next.
func (f *Follower) list() {
	l := &f.listing
	if l.next == nil {
		maps.DeleteFunc(l.failedIn, func(_ string, pass int) bool { return pass < l.pass })
		l.pass++
		l.next, l.stop = iter.Pull2(f.entries)
	}
	for n := 0; n < listedPerPoll || l.exhaustive; n++ {
		switch entry, err, more := l.next(); {
		case !more:
			f.finishPass()
			return
		case f.ctx.Err() != nil:
			return
		case err != nil:
			f.fail(entry.Path, err)
		case f.wants(entry):
			file := f.fileOf(entry)
			file.pass = l.pass
			f.check(file, entry.Info)
		}
	}
}

// finishPass checks the files that the pass has not found.
func (f *Follower) finishPass() {
	f.listing.endPass()
	f.listing.exhaustive = false
	for _, file := range f.files {
		if file.pass != f.listing.pass {
			f.recheck(file)
		}
	}
}

// fail reports an error once, for as long as it lasts. A missing file is not an error.
func (f *Follower) fail(path string, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	if _, isReported := f.listing.failedIn[path]; !isReported {
		f.config.Fail(err)
	}
	f.listing.failedIn[path] = f.listing.pass
}

// An Entry is a file or directory that has been found.
type Entry struct {
	Path  string
	Info  fs.FileInfo
	Named bool // by the user, rather than found in a directory
}

// Walk yields a path and, if that is a directory, the directories and regular files in and below it. Below the path,
// it skips hidden entries, and follows links to files but not to directories.
//
// It uses package filepath, because an [fs.FS] rejects names that are not UTF-8.
func Walk(root string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		info, err := os.Stat(root)
		if !yield(Entry{Path: root, Info: info, Named: true}, err) || err != nil || !info.IsDir() {
			return
		}
		// The separator makes WalkDir follow a root that is a link.
		root += string(filepath.Separator)
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // each error is yielded
			var info fs.FileInfo
			switch {
			case err != nil:
			case path == root:
				return nil
			case strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
				return fs.SkipDir
			case strings.HasPrefix(entry.Name(), "."):
				return nil
			default:
				info, err = os.Stat(path)
				if err == nil && !entry.IsDir() && !info.Mode().IsRegular() {
					return nil
				}
			}
			if !yield(Entry{Path: path, Info: info}, err) {
				return fs.SkipAll
			}
			return nil
		})
	}
}
