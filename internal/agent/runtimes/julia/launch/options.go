package launch

import (
	"fmt"
	"slices"
	"strings"
)

// These are the options of Julia 1.10 to 1.12. An end-to-end test checks them against Julia's own help.
var (
	// A valued option takes the next argument, unless its value is joined to it.
	valued = strings.Fields(`-e -E -L -J -H -C -t -p -O -g -m
	--eval --print --load --sysimage --home --cpu-target --threads
	--procs --module --gcthreads --machine-file --trace-compile --trace-dispatch
	--banner --color --startup-file --history-file
	--handle-signals --sysimage-native-code --compiled-modules --pkgimages --depwarn --warn-overwrite --warn-scope
	--inline --polly --check-bounds --math-mode --compile --heap-size-hint --bug-report --bind-to --output-o --output-ji
	--output-bc --output-unopt-bc --output-asm --output-incremental --task-metrics --permalloc-pkgimg
	--timeout-for-safepoint-straggler`)
	// The others have no value, or one that must be joined.
	unvalued = strings.Fields(`-v -h -i -q --version --help --help-hidden --interactive --quiet --project --optimize
	--min-optlevel --debug-info --code-coverage --track-allocation --strip-metadata --strip-ir
	--experimental --trace-compile-timing
	--image-codegen --trim --worker`)
)

// optionValues holds Julia's options by name.
type optionValues map[string]string

func (o optionValues) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, isGiven := o[name]
		return isGiven
	})
}

// options returns Julia's own options among args, which end where the program's arguments begin.
// It fails at an unknown option, which makes that boundary uncertain.
func options(args []string) (optionValues, error) {
	given := make(optionValues)
	for i := 0; i < len(args) && len(args[i]) > 1 && args[i][0] == '-' && args[i] != "--"; i++ {
		name, value, joined := strings.Cut(args[i], "=")
		if !strings.HasPrefix(name, "--") { // Short options can be combined, as in -qp2.
			letters := strings.TrimLeft(args[i][1:], "iq")
			if letters == "" {
				continue
			}
			name, value, joined = "-"+letters[:1], letters[1:], len(letters) > 1
		}
		switch {
		case name == "-m", name == "--module":
			return given, nil
		case slices.Contains(unvalued, name):
		case !slices.Contains(valued, name):
			return nil, fmt.Errorf("otelstats does not know Julia's option %q", name)
		case !joined && i+1 < len(args):
			i++
			value = args[i]
		}
		given[name] = value
	}
	return given, nil
}
