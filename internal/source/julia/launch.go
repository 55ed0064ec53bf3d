// Package julia makes a stock Julia report its compilations and counters, by adding to its command line.
package julia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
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

// Prepare adds the compile trace to command, and the probe if asked. The caller must close the result.
func Prepare(ctx context.Context, command []string, probe bool) (*Launch, error) {
	folder, err := os.MkdirTemp("", "otelstats-")
	if err == nil {
		folder, err = filepath.Abs(folder)
	}
	if err != nil {
		return nil, fmt.Errorf("making a folder for Julia's trace: %w", err)
	}
	l := &Launch{folder: folder}
	at := 1
	if len(command) > 1 && strings.HasPrefix(command[1], "+") { // juliaup's channel must stay first
		at++
	}
	given := options(command[at:])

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
		if hasTiming(ctx, command[:at]) {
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

// Close removes the temporary files.
func (l *Launch) Close() error {
	if l.Probe != nil {
		l.Probe.file.Close()
	}
	return os.RemoveAll(l.folder)
}

// hasTiming asks Julia whether it knows the flag, which one that does not would refuse to start with.
func hasTiming(ctx context.Context, julia []string) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, julia[0], slices.Concat(julia[1:], []string{"--trace-compile-timing", "--version"})...).Run() == nil
}

// valued lists the options whose value may be the next argument.
var valued = strings.Fields(`-e -E -L -J -H -C -t -p --eval --print --load --sysimage --home --cpu-target --threads
	--procs --gcthreads --machine-file --trace-compile --trace-dispatch --banner --color --startup-file --history-file
	--handle-signals --sysimage-native-code --compiled-modules --pkgimages --depwarn --warn-overwrite --warn-scope
	--inline --polly --check-bounds --math-mode --min-optlevel --compile --heap-size-hint --bug-report --bind-to
	--output-o --output-ji --output-bc --output-unopt-bc --output-asm --output-incremental --task-metrics --permalloc-pkgimg`)

// options returns Julia's own options among args, which end where the program's begin.
func options(args []string) map[string]string {
	given := make(map[string]string)
	for i := 0; i < len(args) && len(args[i]) > 1 && args[i][0] == '-' && args[i] != "--"; i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if !strings.HasPrefix(name, "--") { // short ones can be run together, as in -qp2
			letters := strings.TrimLeft(args[i][1:], "iq")
			if letters == "" {
				continue
			}
			name, value, joined = "-"+letters[:1], letters[1:], len(letters) > 1
		}
		if name == "-m" || name == "--module" {
			break
		}
		if !joined && slices.Contains(valued, name) && i+1 < len(args) {
			i++
			value = args[i]
		}
		given[name] = value
	}
	return given
}
