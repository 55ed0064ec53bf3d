// Package launch makes a stock Julia report its compilations and counters, by adding to its command line.
package launch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Launch is a Julia command that has been prepared for monitoring.
type Launch struct {
	// Command is what to run.
	Command []string
	// TraceFile is the file to follow, or empty if there is none.
	TraceFile string
	// Variables are the environment variables to add, as "NAME=value".
	Variables []string
	// Notes are warnings about what will be missing.
	Notes []error

	prepared time.Time
	dir      string
	probe    *probe // nil if there is none
	dump     *dump  // nil if there is none
}

// Below these resource limits, the additions to Julia could be what exhausts them.
const (
	minOpenFiles = 128
	// These two are for the probe: its file, and its thread's stack and heap.
	minFileSize = 1 << 20
	minMemory   = 8 << 30

	unlimited = math.MaxUint64
)

// Prepare adds the compile trace to command, and optionally the probe. command[program] is Julia's name, and its
// arguments follow. After an error, the command should run unchanged. The caller must close the result.
func Prepare(ctx context.Context, command []string, program int, withProbe bool) (*Launch, error) {
	dir, err := os.MkdirTemp("", "otelstats-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("creating a directory for Julia's trace: %w", err)
	}
	l := &Launch{Command: command, dir: dir, prepared: time.Now()}
	if err := l.extend(ctx, program, withProbe); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// extend adds to the command whatever cannot harm the program.
func (l *Launch) extend(ctx context.Context, program int, withProbe bool) error {
	at := program + 1
	if len(l.Command) > at && strings.HasPrefix(l.Command[at], "+") { // juliaup's channel must stay first
		at++
	}
	julia, args := l.Command[:at], l.Command[at:]
	given, err := options(args)
	if err != nil {
		l.warn("%w, so it adds nothing to the command, and there are no compile spans or JIT bytes", err)
		return nil
	}
	if given.hasAny("-v", "--version", "-h", "--help", "--help-hidden") {
		return nil
	}
	limit, err := checkAccess(ctx, julia, l.dir)
	if err != nil {
		return err
	}
	if limit.openFiles < minOpenFiles {
		return fmt.Errorf("the limit on open files (ulimit -n) is below %d", minOpenFiles)
	}

	var added []string
	filesMayGrow := limit.fileSize == unlimited
	if filesMayGrow {
		if added, err = l.addTrace(ctx, julia, args, given); err != nil {
			return err
		}
	} else {
		l.warn("there are no compile spans or sizes, since the limit on file size (ulimit -f) " +
			"would kill Julia once its trace reached it")
	}
	switch {
	case !withProbe:
	case given.hasAny("-p", "--procs", "--machine-file"):
		// Julia has its workers load the file too. Other hosts lack it, and 1.12 fails to start with any.
		l.warn("the probe is omitted, since Julia cannot load it together with -p or --machine-file; " +
			"call addprocs instead")
	case limit.fileSize < minFileSize || limit.memory < minMemory:
		l.warn("the probe is omitted, since the limit on file size or memory (ulimit -f, -v or -d) is low")
	default:
		if filesMayGrow {
			l.addDump(julia[:program])
		}
		if l.probe, err = newProbe(l.dir, l.dump); err != nil {
			return err
		}
		added = append(added, "--load="+filepath.Join(l.dir, loaderFile))
	}
	l.Command = slices.Concat(julia, added, args)
	return nil
}

func (l *Launch) warn(format string, args ...any) {
	l.Notes = append(l.Notes, fmt.Errorf(format, args...))
}

// addDump is given the words before Julia's name.
func (l *Launch) addDump(words []string) {
	var err error
	if l.dump, err = newDump(words, l.dir); err != nil {
		l.warn("compilations have no sizes or true times: %w", err)
		return
	}
	l.Variables = l.dump.env
}

// addTrace returns the options that request a timed trace, except those that the user has given.
func (l *Launch) addTrace(ctx context.Context, julia, args []string, given optionValues) (added []string, err error) {
	trace, isUsers := given["--trace-compile"]
	switch {
	case !isUsers:
		l.TraceFile = filepath.Join(l.dir, "trace.jl")
		// Julia dies if it cannot create the file, and the disk may be full by then.
		if err := os.WriteFile(l.TraceFile, nil, 0o600); err != nil {
			return nil, err
		}
		added = append(added, "--trace-compile="+l.TraceFile)
	case strings.HasPrefix(trace, "stderr") || strings.HasPrefix(trace, "/dev/"):
		l.warn("--trace-compile=%s is not a file that can be followed, so there are no compile spans", trace)
		return nil, nil
	default:
		l.TraceFile = trace
	}
	switch {
	case given.hasAny("--trace-compile-timing"):
	case hasTiming(ctx, julia, args):
		added = append(added, "--trace-compile-timing")
	default:
		l.warn("compilations are counted, but have no spans: only Julia 1.12 and later can time them")
	}
	return added, nil
}

// Close removes the temporary files.
func (l *Launch) Close() error {
	if l.probe != nil {
		l.probe.close()
	}
	if l.dump != nil {
		l.dump.file.Close()
	}
	return os.RemoveAll(l.dir)
}
