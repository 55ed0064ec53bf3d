package tail

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Checkpoints records how far files have been read, so that a later Follower does not count their items again.
// The zero value is empty, and a nil *Checkpoints records nothing.
type Checkpoints struct {
	// Mutex must be held from a Follower's first poll until it is closed, if Followers can overlap.
	sync.Mutex
	saved map[checkpointKey]checkpoint
}

// A checkpointKey has one of its fields. A file keeps its ID when it is renamed, and its path when it is rewritten.
type checkpointKey struct {
	id   ID
	path string
}

type checkpoint struct {
	path    string
	size    int64
	modTime time.Time

	length  int64  // of the content that was read
	sum     uint32 // of that content
	handled int    // the items in it, or allItems
}

// allItems is the count for a rotated copy, whose items were counted in the original.
const allItems = math.MaxInt

func (all *Checkpoints) save(file *file) {
	c := file.content
	if all == nil || c == nil {
		return
	}
	handled := allItems
	if c.handler != nil {
		handled = c.handler.Handled()
	}
	if handled == 0 {
		return
	}
	if all.saved == nil {
		all.saved = make(map[checkpointKey]checkpoint)
	}
	saved := checkpoint{file.path, file.size, file.modTime, c.seen.length, c.seen.sum, handled}
	all.saved[checkpointKey{id: file.id}] = saved
	if file.leftAt.IsZero() {
		all.saved[checkpointKey{path: file.path}] = saved
	}
}

// handled returns how many items of an open file have been handled. That is 0 if the file's beginning
// has changed, or if it has reused the ID of a deleted file.
func (all *Checkpoints) handled(file *file) (handled int) {
	if all == nil {
		return 0
	}
	for _, key := range []checkpointKey{{id: file.id}, {path: file.path}} {
		saved, found := all.saved[key]
		delete(all.saved, key) // It does not apply to the file's next content.
		if handled == 0 && found && saved.matches(file) && file.fingerprint(saved.length).sum == saved.sum {
			handled = saved.handled
		}
	}
	return handled
}

// matches reports whether a file is unchanged, or may have been appended to and rotated.
func (c checkpoint) matches(file *file) bool {
	if file.size == c.size {
		return file.path == c.path || file.modTime.Equal(c.modTime)
	}
	_, err := os.Stat(filepath.Dir(c.path)) // Rotation leaves the directory in place.
	return err == nil && file.size > c.size && c.handled != allItems
}

// prune removes the checkpoints of files that no longer exist.
func (all *Checkpoints) prune() {
	if all == nil {
		return
	}
	maps.DeleteFunc(all.saved, func(_ checkpointKey, saved checkpoint) bool {
		_, err := os.Stat(saved.path)
		return errors.Is(err, fs.ErrNotExist)
	})
}
