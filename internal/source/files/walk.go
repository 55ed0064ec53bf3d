package files

import (
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A file is an input that has been found.
type file struct {
	path  string
	info  fs.FileInfo // nil for stdin
	named bool        // by the user, rather than found in a folder
}

func (f file) stream() bool { return f.info == nil || !f.info.Mode().IsRegular() }

var dumpName = regexp.MustCompile(`^[0-9a-f]{40}\.txt$`)

// namedLikeDump reports whether CPython wrote f, whatever it holds so far.
func (f file) namedLikeDump() bool { return dumpName.MatchString(filepath.Base(f.path)) }

// walk yields path, or the regular files in and below it. It passes over
// hidden entries, and follows links to files but not to folders.
func (r *Reader) walk(path string) iter.Seq2[file, error] {
	return func(yield func(file, error) bool) {
		if path == Stdin && r.Stdin != nil {
			yield(file{path: "stdin", named: true}, nil)
		} else if info, err := os.Stat(path); err != nil || !info.IsDir() {
			yield(file{path, info, true}, err)
		} else {
			walkFolder(path, yield)
		}
	}
}

func walkFolder(folder string, yield func(file, error) bool) bool {
	entries, err := os.ReadDir(folder)
	more := err == nil || yield(file{path: folder}, err)
	for i := 0; i < len(entries) && more; i++ {
		path := filepath.Join(folder, entries[i].Name())
		if strings.HasPrefix(entries[i].Name(), ".") {
			continue
		} else if entries[i].IsDir() {
			more = walkFolder(path, yield)
		} else if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			more = yield(file{path: path, info: info}, err)
		}
	}
	return more
}

func unique(paths []string) []string {
	seen := make(map[string]bool)
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		again := seen[path]
		seen[path] = true
		return again
	})
}
