package tail

import (
	"context"
	"io/fs"
	"os"
	"time"
)

const (
	// StallTimeout is how long an unfinished file may stay unchanged before it counts as truncated.
	StallTimeout = 30 * time.Second
	// retention is how long a file that has left the paths is still read after its last change,
	// and how long a content that is gone is remembered, in case a copy of it appears.
	retention = 5 * time.Minute
	// maxOpenWithoutItems limits the files that are kept open though they have no items yet.
	maxOpenWithoutItems = 256
)

// Config describes what to follow. Since and Checkpoints are optional.
type Config struct {
	// Paths are files and directories, which need not exist yet.
	Paths []string
	// Since, if not zero, ignores a file while it is older. All that the file then holds counts as new.
	Since time.Time

	// Checkpoints, if not nil, is where reading resumes from, and where Close records how far it got.
	Checkpoints *Checkpoints

	// NewHandler is called for each content. The Handler must skip as many items as an earlier Follower has handled.
	NewHandler func(path string, named bool, handled int) Handler
	// IsOriginal reports whether a file's name shows that it is not a copy.
	IsOriginal func(path string) bool

	// Note logs a warning, and Hint a warning about what may be normal for some writers.
	Note, Hint func(format string, args ...any)
	// Fail reports a file that cannot be read, with an [fs.PathError].
	Fail func(error)
}

// A Follower reads files as they grow, and directories as they fill, each byte once. It is not safe for concurrent use.
type Follower struct {
	config  Config
	started time.Time
	ctx     context.Context // of the poll in progress
	closing bool

	files  map[ID]*file
	byPath map[string]*file // the file last found at each path
	// polled holds the files that are checked in each poll. The others are checked by the listing.
	polled  map[*file]struct{}
	listing listing
	// unseen holds the named paths that no poll has found with content yet.
	unseen map[string]bool
	// newInDir caches the results of newSiblings during one poll.
	newInDir map[string][]Entry

	// byStart holds the contents with items, which a new file could be a copy of, by their first checksum.
	byStart map[uint32]map[*content]struct{}
	// detached holds the contents that are no longer in any known file.
	detached map[*content]struct{}

	open, maxOpen int
}

// NewFollower records what the paths hold now, and reads nothing. The caller must close the result.
func NewFollower(c Config) *Follower {
	f := &Follower{
		config:   c,
		started:  time.Now(),
		files:    make(map[ID]*file),
		byPath:   make(map[string]*file),
		polled:   make(map[*file]struct{}),
		listing:  listing{exhaustive: true, failedIn: make(map[string]int)},
		unseen:   make(map[string]bool),
		byStart:  make(map[uint32]map[*content]struct{}),
		detached: make(map[*content]struct{}),
		maxOpen:  openFileBudget(),
	}
	for _, path := range c.Paths {
		f.unseen[path] = true
	}
	for entry, err := range f.entries {
		// The first poll reports any error.
		if err == nil && f.wants(entry) && f.files[entry.ID()] == nil && c.Since.IsZero() {
			file := f.add(entry)
			file.original = true
			file.baseline = &Backlog{Size: entry.Info.Size(), ModTime: entry.Info.ModTime()}
		}
	}
	return f
}

// Poll reads what is new.
func (f *Follower) Poll(ctx context.Context) {
	f.ctx, f.newInDir = ctx, make(map[string][]Entry)
	for file := range f.polled {
		f.recheck(file)
	}
	f.list()
	f.findCopies()
	f.expireContents()
}

// Close reads what is new one last time, and then treats each file as ended.
func (f *Follower) Close(ctx context.Context) {
	f.listing.endPass()
	f.listing.exhaustive = true
	f.Poll(ctx)
	f.closing = true
	for _, file := range f.files {
		f.recheck(file)
	}
	f.findCopies()
	for _, file := range f.files {
		f.remove(file)
	}
	f.expireContents()
	f.listing.endPass()
	f.config.Checkpoints.prune()
}

func (f *Follower) openFile(file *file, info fs.FileInfo) error {
	if file.handle != nil {
		return nil
	}
	handle, err := os.Open(file.path)
	if err != nil {
		return err
	}
	if opened, err := handle.Stat(); err != nil || !os.SameFile(opened, info) {
		handle.Close()
		return fs.ErrNotExist // it was replaced just now, and the next poll will see that
	}
	file.handle = handle
	f.open++
	return nil
}

// closeIfUnneeded closes a file unless it is worth keeping open.
// Only an open file can be read after it has been moved out of the paths.
func (f *Follower) closeIfUnneeded(file *file) {
	fitsWithoutItems := f.open <= min(maxOpenWithoutItems, f.maxOpen)
	keep := false
	switch c := file.content; {
	case file.state == unclassified:
		keep = file.named || fitsWithoutItems
	case file.state != followed:
	case file.named, c.reader != nil:
		keep = true
	case c.status == Active:
		keep = f.open <= f.maxOpen
		file.overBudget = !keep
	case c.status == NoItems:
		keep = fitsWithoutItems
	}
	if !keep {
		f.closeFile(file)
	}
}

func (f *Follower) closeFile(file *file) {
	if file.handle != nil {
		file.handle.Close()
		file.handle = nil
		f.open--
	}
}
