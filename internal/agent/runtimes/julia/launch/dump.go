package launch

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These environment variables make Julia and LLVM write a jitdump.
const (
	dumpSwitch = "ENABLE_JITPROFILING"
	dumpRoot   = "JITDUMPDIR"
)

// ourSwitchValue is 1 to Julia, but the probe can distinguish it from the value that a script sets for its own dump.
const ourSwitchValue = "01"

//go:embed redirect.jl
var redirectSource []byte

// redirectCall gives redirect.jl its parameters.
const redirectCall = `let INHERITED = Cint(%d), OUR_SWITCH_VALUE = %q, ROOT_IS_OURS = %t
%s
end`

// A dump is Julia's jitdump. A dump that the user has requested is only read.
//
// LLVM makes Julia exit with 1 if any write to the dump has failed. So if the dump is ours, the probe
// replaces LLVM's file with an in-memory file, which Julia inherits and which a full disk cannot affect.
type dump struct {
	// file is nil until the user's dump has been found.
	file *os.File
	// dir is set if the dump is the user's. It gets a subdirectory for each process.
	dir string

	// These are set if the dump is ours.
	env      []string // to be added, as "NAME=value"
	redirect string   // the Julia code that replaces LLVM's file
}

// newDump respects the user's environment variables, including those among the words before Julia's name.
func newDump(words []string, private string) (*dump, error) {
	lookUp := func(name string) (string, bool) {
		for _, word := range slices.Backward(words) {
			if value, found := strings.CutPrefix(word, name+"="); found {
				return value, true
			}
		}
		return os.LookupEnv(name)
	}
	root, hasRoot := lookUp(dumpRoot)
	if _, hasSwitch := lookUp(dumpSwitch); hasSwitch {
		home, _ := lookUp("HOME")
		return &dump{dir: filepath.Join(cmp.Or(root, home, "."), ".debug", "jit")}, nil
	}
	env := []string{dumpSwitch + "=" + ourSwitchValue}
	if !hasRoot {
		root, env = private, append(env, dumpRoot+"="+private)
	}
	if !suitsDump(root) {
		return nil, fmt.Errorf("%s is missing, nearly full or mounted noexec; set %s to another directory",
			root, dumpRoot)
	}
	file, inherited, err := newMemoryFile("otelstats-jitdump")
	if err != nil {
		return nil, fmt.Errorf("creating the jitdump: %w", err)
	}
	redirect := fmt.Sprintf(redirectCall, inherited, ourSwitchValue, !hasRoot, redirectSource)
	return &dump{file: file, env: env, redirect: redirect}, nil
}

func (d *dump) isOurs() bool { return d.env != nil }

// find searches for the dump of the Julia with the given pid, and reports whether it is open.
func (d *dump) find(pid int) bool {
	if d.file != nil {
		return true
	}
	// Each process gets a new directory, whose name has the date. An earlier process may have had the same pid.
	var newest time.Time
	var found string
	dirs, _ := os.ReadDir(d.dir)
	for _, dir := range dirs {
		path := filepath.Join(d.dir, dir.Name(), "jit-"+strconv.Itoa(pid)+".dump")
		if info, err := os.Stat(path); err == nil && info.ModTime().After(newest) {
			newest, found = info.ModTime(), path
		}
	}
	d.file, _ = os.Open(found) // After a failure, the next call searches again.
	return d.file != nil
}
