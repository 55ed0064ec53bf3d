package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// A Sink receives the compilations, methods and waits of a running Julia. It must not modify the values.
type Sink interface {
	Compilation(*replay.Compilation)
	// Method receives the size of a method's machine code, whether or not the trace has a statement for it.
	Method(signature string, bytes int64)
	// Wait is called after the compilations that the wait refers to.
	Wait(*replay.CompileWait)
}

// Sinks is a Sink that feeds all of its elements.
type Sinks []Sink

// Compilation implements [Sink].
func (all Sinks) Compilation(c *replay.Compilation) {
	for _, s := range all {
		s.Compilation(c)
	}
}

// Method implements [Sink].
func (all Sinks) Method(signature string, bytes int64) {
	for _, s := range all {
		s.Method(signature, bytes)
	}
}

// Wait implements [Sink].
func (all Sinks) Wait(w *replay.CompileWait) {
	for _, s := range all {
		s.Wait(w)
	}
}

// Config configures [Launch.Follow]. All fields are required.
type Config struct {
	// PID is the process ID of the command, which need not be Julia itself.
	PID    int
	Sink   Sink
	Losses *metrics.Losses
	// Claim returns the sampled lock of a process, or nil, and leaves the spans of its waits to the caller.
	Claim func(pid int) *waitsampler.Subject
	// Started is called once the probe has its first values, which are from before the program. It must not block.
	Started func()
}

// A Run reads the trace, the probe and the jitdump of a Julia that has been started.
type Run struct {
	launch *Launch
	config Config

	reader   *files.Reader
	follower *tail.Follower
	code     *codeReader // nil if there is no jitdump to read
	subject  *waitsampler.Subject
	joiner   joiner
	started  sync.Once
	freed    map[string]int64 // the offset up to which each file's disk space has been released
	wasFull  bool             // the file system of the temporary files, at any poll

	stop, done chan struct{}
}

// Follow starts to read what the command writes. The caller must call [Run.Finish].
func (l *Launch) Follow(c Config) *Run {
	r := &Run{launch: l, config: c, freed: make(map[string]int64), stop: make(chan struct{}), done: make(chan struct{})}
	r.joiner = joiner{out: c.Sink, pid: c.PID, codeOf: r.codeOf, unreadSince: l.prepared}
	if l.dump != nil {
		r.code = &codeReader{dump: l.dump, names: l.probe.names, sink: c.Sink}
		r.code.dumpReader.lacksHeader = l.dump.isOurs()
	}
	r.reader = files.NewReader(&r.joiner, c.Losses)
	r.reader.Quiet = true
	var paths []string
	if l.TraceFile != "" {
		paths = append(paths, l.TraceFile)
	}
	// Julia leaves an old trace in place until its first statement.
	r.follower = r.reader.NewFollower(paths, files.FollowOptions{Since: l.prepared})
	c.Claim(c.PID)
	go r.follow()
	return r
}

// follow polls often while Julia compiles, since the polling interval is also the error of inferred times.
func (r *Run) follow() {
	defer close(r.done)
	const busy, idle = 20 * time.Millisecond, 250 * time.Millisecond
	statements := 0
	for pause := busy; ; pause = min(pause+pause/8, idle) {
		r.poll(context.Background(), r.follower.Poll)
		if now := r.reader.Tally().Items["julia"]; now != statements {
			statements, pause = now, busy
		}
		select {
		case <-r.stop:
			return
		case <-time.After(pause):
		}
	}
}

// poll reads the sampler before the trace, so that the trace has every compilation that the sampler has seen end.
func (r *Run) poll(ctx context.Context, readTrace func(context.Context)) {
	began, traceSize := time.Now(), sizeOf(r.launch.TraceFile)
	r.catchUp()
	if subject := r.config.Claim(r.joiner.pid); subject != nil {
		r.subject = subject
	}
	var idle time.Duration
	if r.subject != nil {
		var phases []waitsampler.Phase
		phases, idle = r.subject.TakePhases()
		r.joiner.addPhases(phases)
	}
	readTrace(ctx)
	r.joiner.unreadSince = began
	if r.joiner.recordsWaits && r.subject != nil {
		r.subject.Withdraw()
	}
	r.joiner.endEpisodeIfOver(idle)
	r.wasFull = r.wasFull || isFull(r.launch.dir)
	r.freeWhatIsRead(traceSize)
}

// catchUp reads the probe, which reports Julia's pid, and then the jitdump. It returns nil until the probe has started.
func (r *Run) catchUp() *Summary {
	if r.launch.probe == nil {
		return nil
	}
	latest, summary := r.launch.probe.poll()
	if latest == nil {
		return nil
	}
	r.joiner.pid = summary.PID
	r.started.Do(r.config.Started)
	if r.code == nil {
		return &summary
	}
	if err := r.code.catchUp(summary.PID); err != nil {
		r.config.Losses.Error("jitdump", "malformed", fmt.Errorf("reading Julia's jitdump: %w", err))
		r.code = nil
	}
	return &summary
}

func (r *Run) codeOf(signature string) (c code, found bool) {
	if r.catchUp(); r.code == nil {
		return c, false
	}
	return r.code.codeOf(signature)
}

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// freeWhatIsRead keeps the temporary files from filling the disk. It never changes the user's files.
func (r *Run) freeWhatIsRead(traceSize int64) {
	if filepath.Dir(r.launch.TraceFile) == r.launch.dir {
		r.free(r.launch.TraceFile, traceSize)
	}
	if r.code == nil {
		return
	}
	r.free(r.code.names.Name(), r.code.namesRead)
	if r.code.dump.isOurs() {
		r.free(r.code.dump.file.Name(), r.code.dumpReader.offset)
	}
}

// free releases the disk space of what has been read, except both ends, by which a follower identifies its file.
func (r *Run) free(path string, read int64) {
	const spared, minGain = 128 << 10, 256 << 10
	start, end := max(r.freed[path], spared), read/spared*spared-spared
	if end-start >= minGain {
		r.freed[path] = end
		_ = punchHole(path, start, end) // A file system without holes keeps it all until the end.
	}
}

// A Result summarizes a Julia that has ended.
type Result struct {
	// Probe is nil if there was no probe, or if it did not start.
	Probe *Summary
	// Torn counts the statements that could not be read.
	Torn int
}

// Finish reads the rest, once the process has ended.
func (r *Run) Finish(ctx context.Context) Result {
	close(r.stop)
	<-r.done
	r.subject.Close()
	r.poll(ctx, r.follower.Close)
	r.joiner.endEpisode()
	summary := r.catchUp()
	switch {
	case r.launch.probe != nil && summary == nil:
		r.reader.Note(errors.New("the probe did not start, so Julia's JIT bytes and profile buffer are missing"))
	case r.code != nil && r.code.dumpReader.offset == 0:
		r.reader.Note(errors.New("no jitdump was found, so compilations have no sizes or true times; " +
			"a script that starts Julia must keep its environment variables and open files"))
	}
	if r.wasFull { // Julia does not report failed writes.
		r.reader.Note(fmt.Errorf("%s is full, or was for a time, so compilations and the probe's metrics "+
			"may be missing; set TMPDIR to a directory with free space", filepath.Dir(r.launch.dir)))
	}
	return Result{Probe: summary, Torn: r.reader.Tally().Torn}
}
