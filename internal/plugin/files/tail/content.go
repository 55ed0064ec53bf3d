package tail

import (
	"context"
	"io"
	"time"
)

// A Handler reads one content.
type Handler interface {
	// Read reads until r returns an error. It is called again, with another Reader, when there is more.
	Read(r *Reader)
	// Progress returns the offset at which the next Reader must begin if this one, now at the given
	// offset, ends. It is called between reads, and from inside them.
	Progress(offset int64) (resumeAt int64, status Status)
	// Handled returns the number of items so far, including those that were skipped.
	Handled() int
	// Close is called when there will be no more reads.
	Close()
}

// A Status is what a Handler has found in its content so far.
type Status int

// The statuses.
const (
	NoItems    Status = iota // it has no items, but may be a log that gets some later
	Active                   // it is a log with items, and worth keeping open
	Unfinished               // its writer is expected to finish it soon
	Complete                 // no more is expected
)

// A content is one sequence of bytes, and how far it has been read. Offsets count decompressed bytes.
type content struct {
	handler  Handler // nil for a copy that holds nothing new
	reader   *Reader // nil unless one is blocked
	status   Status
	seen     fingerprint // of all that has been read
	resumeAt int64
	existing int64 // how much was there when following began
	backlog  *Backlog

	file      *file     // nil once it is detached
	path      string    // where it was last seen
	named     bool      // by the user
	checkedAt time.Time // when its file was last known to hold no more than was read

	goneAt    time.Time // when its file was truncated, or left the paths; zero before
	truncated bool      // its file was truncated
	searched  bool      // the search for its copy is over
	wasCopied bool
}

// offset returns where in the content reading continues.
func (c *content) offset() int64 {
	if c.reader != nil {
		return c.reader.offset
	}
	return c.resumeAt
}

// read lets the handler read source, which begins at the content's offset. It returns when source is exhausted.
func (c *content) read(ctx context.Context, source io.Reader, end ending) {
	if c.reader == nil {
		c.reader = newReader(c)
	}
	c.reader.ctx, c.reader.source, c.reader.end = ctx, source, end
	if _, blocked := c.reader.resume(); blocked {
		_, c.status = c.handler.Progress(c.reader.offset)
	} else {
		c.stopReader()
	}
}

func (c *content) stopReader() {
	if c.reader != nil {
		c.reader.stop()
		c.resumeAt, c.status = c.handler.Progress(c.reader.offset)
		c.reader = nil
	}
}

func (c *content) isOpen() bool { return c.file != nil && c.file.handle != nil }

// hasUnhandled reports whether some bytes have been read but not handled, as those of a line without its newline.
func (c *content) hasUnhandled() bool {
	isBehind := c.resumeAt < c.seen.length || c.status == Unfinished
	return c.handler != nil && isBehind
}

// endedInsideItem reports whether a content that is gone had an unfinished item.
func (c *content) endedInsideItem() bool {
	startsOver := c.resumeAt == 0 && c.status != Unfinished // as decoded text does, whatever has been handled
	return c.status != NoItems && c.resumeAt < c.seen.length && !startsOver && !c.wasCopied
}

// begin gives a file a new content.
func (f *Follower) begin(file *file) {
	handled := f.config.Checkpoints.handled(file)
	c := &content{handler: f.config.NewHandler(file.path, file.named, handled)}
	if baseline := file.baseline; baseline != nil && baseline.Size <= file.size {
		c.backlog, c.existing = baseline, file.contentLength(baseline.Size)
	}
	if file.gzipped {
		c.backlog = &Backlog{Size: file.size, ModTime: file.modTime}
	}
	if handled > 0 {
		c.backlog = nil // a backlog is read from its start
	}
	f.attach(file, c, followed)
}

func (f *Follower) attach(file *file, c *content, state state) {
	file.content, file.state = c, state
	file.suspicion, file.baseline, file.replaced = suspicion{}, nil, nil
	c.file, c.path, c.named, c.goneAt, c.truncated = file, file.path, file.named, file.leftAt, false
}

// detach separates a file from the content that it no longer holds.
func (f *Follower) detach(file *file) {
	c := file.content
	if c == nil {
		return
	}
	c.stopReader()
	file.content, c.file = nil, nil
	if c.goneAt.IsZero() {
		c.goneAt = time.Now()
	}
	f.detached[c] = struct{}{}
}

// index makes a content with items a candidate for the original of a new file.
func (f *Follower) index(c *content) {
	start, ok := c.seen.start()
	if !ok || c.status == NoItems {
		return
	}
	if f.byStart[start] == nil {
		f.byStart[start] = make(map[*content]struct{})
	}
	f.byStart[start][c] = struct{}{}
}

// expireContents closes the detached contents for which no copy can appear any more.
func (f *Follower) expireContents() {
	for c := range f.detached {
		isWanted := c.status != NoItems || c.awaitsCopy()
		if !f.closing && isWanted && time.Since(c.goneAt) < retention {
			continue
		}
		delete(f.detached, c)
		start, _ := c.seen.start()
		if delete(f.byStart[start], c); len(f.byStart[start]) == 0 {
			delete(f.byStart, start)
		}
		if c.handler == nil {
			continue
		}
		if wasInterrupted := f.ctx.Err() != nil; c.endedInsideItem() && !wasInterrupted {
			f.config.Note("%s was truncated or deleted while its end was still being written, "+
				"and that end is not counted", c.path)
		}
		c.handler.Close()
	}
}
