package tail

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// ErrIdle ends a Reader that would block, if it is cheaper to create another later.
var ErrIdle = errors.New("no new data")

// maxReread is the most that is read again after [ErrIdle].
const maxReread = 64 << 10

// A Reader reads a growing file. At the file's current end it blocks until there is more.
//
// A blocked Reader holds a goroutine and its Handler's buffers. So if the Handler has little or nothing
// unfinished, which is nearly always, it returns [ErrIdle] instead. An idle file then has no buffer.
type Reader struct {
	content *content
	offset  int64
	early   bool // it ends at the current end, though the file may still grow

	// The Handler runs as a coroutine. The Reader blocks it, and the Follower resumes or stops it.
	block  func() (more bool)
	resume func() (_ struct{}, blocked bool)
	stop   func()

	// The Follower replaces these whenever it has found more.
	ctx    context.Context
	source io.Reader // up to the current end
	end    ending
}

// newReader returns a Reader that is passed to the content's Handler when it is first resumed.
func newReader(c *content) *Reader {
	r := &Reader{content: c, offset: c.resumeAt}
	r.resume, r.stop = iter.Pull(func(yield func(struct{}) bool) {
		r.block = func() bool { return yield(struct{}{}) }
		c.handler.Read(r)
	})
	return r
}

// An ending is what the current end of a file means.
type ending int

const (
	growing  ending = iota
	ended           // its writer has finished, or has stalled
	stopping        // following stops, whatever its writer does
)

// Read implements [io.Reader].
func (r *Reader) Read(p []byte) (int, error) {
	c := r.content
	for {
		if err := r.ctx.Err(); err != nil {
			return 0, err
		}
		// No read mixes old bytes with new, so that all items in the old are handled while Existed is true.
		if old := c.existing - r.offset; old > 0 {
			p = p[:min(int64(len(p)), old)]
		}
		n, err := r.source.Read(p)
		reread := min(c.seen.length-r.offset, int64(n))
		_, _ = c.seen.Write(p[reread:n])
		r.offset += int64(n)
		switch {
		case n > 0:
			return n, nil
		case err != nil && !errors.Is(err, io.EOF):
			return 0, err
		case r.end != growing || r.early:
			return 0, io.EOF
		}
		resumeAt, _ := c.handler.Progress(r.offset)
		if r.offset-resumeAt <= maxReread || !r.block() {
			return 0, ErrIdle
		}
	}
}

// Offset returns where in the content the next read begins.
func (r *Reader) Offset() int64 { return r.offset }

// Size returns the file's size at the latest poll.
func (r *Reader) Size() int64 { return r.content.file.size }

// EndEarly makes the Reader return [io.EOF] at the current end, for a Handler that needs
// to see the end. If the content turns out to be incomplete, the Handler can start again later.
func (r *Reader) EndEarly() { r.early = true }

// Final reports whether the current end is the last that the Handler will see.
func (r *Reader) Final() bool { return r.end != growing }

// Interrupted reports whether the content ends because following stops, not because its writer did.
func (r *Reader) Interrupted() bool { return r.end == stopping }

// Existed reports whether all that has been read was there when following began.
func (r *Reader) Existed() bool { return r.content.existing > 0 && r.offset <= r.content.existing }

// A Backlog is the part of a file that was written before it was first read.
type Backlog struct {
	File    io.ReaderAt
	Size    int64
	ModTime time.Time
}

// Backlog returns the backlog while that is being read, and nil afterwards.
func (r *Reader) Backlog() *Backlog {
	if r.Existed() || r.content.file.gzipped {
		return r.content.backlog
	}
	return nil
}
