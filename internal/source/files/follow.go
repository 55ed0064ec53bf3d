package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"
)

const (
	// maxOpen bounds the files that are held open between polls. Only an open file can be read after it is moved away.
	maxOpen = 256
	// rotatedLife is how long a file that was moved away is still read after its last change.
	rotatedLife = 5 * time.Minute
	// writerPatience is how long a half-written dump or document may stand still before it counts as cut.
	writerPatience = 30 * time.Second
)

// A Follower reads files as they grow, and folders as they fill, each item once.
// It is not safe for concurrent use.
type Follower struct {
	// SkipExisting leaves out whatever is complete at the first poll.
	SkipExisting bool
	// Since, if not zero, leaves a file alone while it is older. All that it then holds counts as new.
	Since time.Time

	reader  *Reader
	paths   []string
	tails   map[fileID]*tail
	failing map[string]bool  // paths whose error has been told
	known   map[string]*tail // by path, if this poll has needed them
	open    int
	polled  bool
	closing bool
}

// NewFollower returns a Follower of files and folders, which need not exist yet. The caller must close it.
func (r *Reader) NewFollower(paths ...string) *Follower {
	return &Follower{reader: r, paths: unique(paths), tails: make(map[fileID]*tail)}
}

// Poll reads what is new.
func (f *Follower) Poll(ctx context.Context) {
	told := f.failing
	f.failing = make(map[string]bool)
	fail := func(path string, err error) {
		if f.failing[path] = true; !told[path] {
			f.reader.fail("unreadable", err)
		}
	}
	found, listed := f.list(fail)
	for id, t := range f.tails {
		if !listed[id] && (len(f.failing) == 0 || t.handle != nil) {
			f.readRotated(ctx, id, t) // before its successor, to keep the order
		}
	}
	for _, t := range found {
		if ctx.Err() == nil && (t.changed(t.info) || t.unfinished() && t.overdue(f)) {
			if err := f.read(ctx, t); err != nil && !errors.Is(err, fs.ErrNotExist) {
				fail(t.path, err)
			}
		}
	}
	f.polled = true
}

// list returns the tails of the files that are there now.
func (f *Follower) list(fail func(string, error)) (found []*tail, listed map[fileID]bool) {
	listed, f.known = make(map[fileID]bool, len(f.tails)), nil
	for _, path := range f.paths {
		for file, err := range f.reader.walk(path) {
			switch {
			case errors.Is(err, fs.ErrNotExist):
				if !f.polled && file.named {
					f.reader.hint("%s does not exist yet; waiting for it", path)
				}
			case err != nil:
				fail(file.path, err)
			case !file.stream() && !listed[file.id()] && !file.info.ModTime().Before(f.Since):
				listed[file.id()] = true
				found = append(found, f.tailOf(file))
			}
		}
	}
	return found, listed
}

func (f *Follower) tailOf(file file) *tail {
	t := f.tails[file.id()]
	// Unless we hold it open, a deleted file can pass its identity on to a new one.
	if t != nil && t.handle == nil && t.path != file.path && t.changed(file.info) && (t.namedLikeDump() || t.done || t.copied || t.original != nil) {
		t.end(context.Background(), false)
		t = nil
	}
	if t == nil {
		t = &tail{backlog: !f.polled && f.Since.IsZero(), size: -1}
		t.original = f.originalOf(file)
		f.tails[file.id()] = t
	}
	t.file = file
	return t
}

func (f *Follower) read(ctx context.Context, t *tail) error {
	if t.copied {
		t.size, t.modTime = t.info.Size(), t.info.ModTime()
		return nil
	}
	if t.handle == nil {
		handle, err := os.Open(t.path)
		if err != nil {
			return err
		}
		if info, err := handle.Stat(); err != nil || !os.SameFile(info, t.info) {
			return errors.Join(err, handle.Close()) // it was replaced just now; the next poll will see
		}
		t.handle = handle
		f.open++
	}
	if !f.isCopy(t) {
		t.advance(ctx, f, t.info)
	}
	if t.session == nil || t.namedLikeDump() || f.open > maxOpen && !t.named {
		f.release(t)
	}
	return nil
}

// readRotated goes on with a file that has left the paths, since its writer may not have noticed.
func (f *Follower) readRotated(ctx context.Context, id fileID, t *tail) {
	if t.handle != nil {
		if info, err := t.handle.Stat(); err == nil && t.changed(info) {
			t.advance(ctx, f, info)
		}
		if t.session != nil && time.Since(t.active) < rotatedLife {
			return
		}
	}
	t.end(ctx, true)
	f.release(t)
	delete(f.tails, id)
}

func (f *Follower) release(t *tail) {
	if t.handle != nil {
		t.handle.Close()
		t.handle = nil
		f.open--
	}
}

// Close reads what is new one last time, and then takes each file to have ended.
func (f *Follower) Close(ctx context.Context) {
	f.Poll(ctx)
	f.closing = true
	f.Poll(ctx)
	for _, t := range f.tails {
		t.end(ctx, true)
		f.release(t)
	}
}

// Follow reads the paths until stop is closed, or until all were streams and have ended.
// Cancelling ctx abandons what is left. Each poll answers the requests that came on wake, by closing them.
func (r *Reader) Follow(ctx context.Context, stop <-chan struct{}, wake <-chan chan struct{}, paths []string, skipExisting bool) {
	const minPause = 200 * time.Millisecond
	streaming, endStreams := context.WithCancel(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer endStreams()

	var files []string
	for _, path := range unique(paths) {
		if info, err := os.Stat(path); path == Stdin && r.Stdin != nil || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			streams.Go(func() { r.Read(streaming, []string{path}) })
		} else {
			files = append(files, path)
		}
	}
	idle := make(chan struct{})
	if len(files) == 0 {
		go func() { streams.Wait(); close(idle) }()
	}

	f := r.NewFollower(files...)
	f.SkipExisting = skipExisting
	defer f.Close(ctx)
	for request := make(chan struct{}); ; {
		began, before := time.Now(), r.Tally()
		f.Poll(ctx)
		close(request)
		pause := minPause
		if r.Tally() == before { // the time went into listing: spend 2% on that at most
			pause = min(max(pause, 50*time.Since(began)), 10*time.Second)
		}
		select {
		case request = <-wake:
		case <-time.After(pause):
			request = make(chan struct{})
		case <-stop:
			return
		case <-idle:
			return
		}
	}
}
