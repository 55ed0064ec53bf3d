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
	"time"
)

// checkTimeout bounds each trial start of Julia.
const checkTimeout = 10 * time.Second

// limits are the soft resource limits that Julia starts with.
type limits struct{ fileSize, openFiles, memory uint64 }

// checkAccess returns an error unless Julia can access dir. It cannot if a wrapper changes its user or starts it in a
// container, and Julia exits if it cannot open its trace file. The result includes any limits that a wrapper sets.
//
// Julia is given a link to an empty file as its system image, so it fails before it runs any code.
// Its error message has the file's name only if it could follow the link.
func checkAccess(ctx context.Context, julia []string, dir string) (limits, error) {
	const target = "empty-image"
	link := filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(filepath.Join(dir, target), nil, 0o600), os.Symlink(target, link)); err != nil {
		return limits{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var output strings.Builder
	cmd := exec.CommandContext(ctx, julia[0], slices.Concat(julia[1:], []string{"-J" + link, "-e", "exit()"})...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	if err := cmd.Start(); err != nil {
		return limits{}, err
	}
	found, limitsErr := limitsAtExit(cmd.Process.Pid)
	hasFailed := cmd.Wait() != nil || strings.Contains(output.String(), link) // A script may hide the exit status.
	if hasFailed && !strings.Contains(output.String(), target) {
		return limits{}, fmt.Errorf("the command's Julia cannot reach %s, as after a change of user or in a "+
			"container, or its stderr is redirected; have the script call 'otelstats run -- julia' instead", dir)
	}
	return found, limitsErr
}

// hasTiming reports whether Julia has --trace-compile-timing, since an older Julia would refuse to start with it.
// Julia stops at --version. The arguments after that are for juliaup, which picks a version by the project.
func hasTiming(ctx context.Context, julia, args []string) bool {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	trial := slices.Concat(julia[1:], []string{"--trace-compile-timing", "--version"}, args)
	return exec.CommandContext(ctx, julia[0], trial...).Run() == nil
}
