// Package launch makes a stock Julia report its compilations and counters, by adding to its command line.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A Launch is a Julia command that has been prepared for watching.
type Launch struct {
	// Command is what to run.
	Command []string
	// TraceFile is the file to follow, or empty if there is none.
	TraceFile string
	// Probe is nil if there is none.
	Probe *Probe
	// Notes tell the user what will be missing.
	Notes []error

	folder string
}

// Prepare adds the compile trace to command, and the probe if asked. Julia's arguments
// follow the word with the index program. The caller must close the result.
func Prepare(ctx context.Context, command []string, program int, probe bool) (*Launch, error) {
	folder, err := os.MkdirTemp("", "otelstats-")
	if err == nil {
		folder, err = filepath.Abs(folder)
	}
	if err != nil {
		return nil, fmt.Errorf("making a folder for Julia's trace: %w", err)
	}
	l := &Launch{folder: folder}
	at := program + 1
	if len(command) > at && strings.HasPrefix(command[at], "+") { // juliaup's channel must stay first
		at++
	}
	given, err := options(command[at:])
	if err != nil {
		l.Command = command
		l.Notes = append(l.Notes, fmt.Errorf("%w, so it adds nothing to the command, and there are no compile spans or JIT bytes", err))
		return l, nil
	}

	has := func(option string) bool { _, ok := given[option]; return ok }
	if slices.ContainsFunc([]string{"-v", "--version", "-h", "--help", "--help-hidden"}, has) {
		l.Command = command
		return l, nil
	}

	var added []string
	trace, own := given["--trace-compile"]
	switch {
	case !own:
		l.TraceFile = filepath.Join(folder, "trace.jl")
		added = append(added, "--trace-compile="+l.TraceFile)
	case strings.HasPrefix(trace, "stderr") || strings.HasPrefix(trace, "/dev/"):
		l.Notes = append(l.Notes, fmt.Errorf("--trace-compile=%s is no file that can be followed, so there are no compile spans", trace))
	default:
		l.TraceFile = trace
	}
	if l.TraceFile != "" && !has("--trace-compile-timing") {
		if hasTiming(ctx, command[:at], command[at:]) {
			added = append(added, "--trace-compile-timing")
		} else {
			l.Notes = append(l.Notes, errors.New("compilations are counted, but have no spans: only Julia 1.12 and later can time them"))
		}
	}
	// Julia has its workers load the file too. Other hosts lack it, and 1.12 fails to start with any.
	if probe && (has("-p") || has("--procs") || has("--machine-file")) {
		l.Notes = append(l.Notes, errors.New("the probe is left out, since Julia cannot load it together with -p or --machine-file; call addprocs instead"))
	} else if probe {
		if l.Probe, err = newProbe(folder); err != nil {
			return nil, errors.Join(err, l.Close())
		}
		added = append(added, "--load="+l.Probe.script)
	}
	l.Command = slices.Concat(command[:at], added, command[at:])
	return l, nil
}

// checkRoom returns an error if the temporary folder is full, since Julia says nothing when it cannot write there.
func (l *Launch) checkRoom() error {
	const page = 4096
	if err := os.WriteFile(filepath.Join(l.folder, "room"), make([]byte, page), 0o600); errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("%s is full, so compilations and the probe's figures may be missing; set TMPDIR to a folder with room", filepath.Dir(l.folder))
	}
	return nil
}

// Close removes the temporary files.
func (l *Launch) Close() error {
	if l.Probe != nil {
		l.Probe.file.Close()
	}
	return os.RemoveAll(l.folder)
}

// hasTiming asks Julia whether it knows the flag, which one that does not would refuse to start with.
// Julia stops at --version. The arguments after that are for juliaup, which picks a version by the project.
func hasTiming(ctx context.Context, julia, args []string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, julia[0], slices.Concat(julia[1:], []string{"--trace-compile-timing", "--version"}, args)...).Run() == nil
}
