package gobuild

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal"
)

// A patch changes one package of the standard library.
type patch struct {
	file   string         // the one that is edited
	sha256 string         // of the only content that the edits are right for
	edits  map[int]string // by line number; {} stands for the line as it was
	added  string         // the path of the file that is added
}

// patches holds the patch for each import path. Both files are the same in Go 1.24 to 1.27.
//
// No edit adds a line, so line numbers stay as they are. None puts a frame between
// the program and the runtime's semaphores that the profiles do not skip.
var patches = map[string]patch{
	"internal/sync": {
		file:   "mutex.go",
		sha256: "0535ca03e44cb62cf3e4a511b989ffd0f08ec899d864e2a817b77c4025bec48c",
		added:  "added/internal_sync.go",
		edits: map[int]string{
			96:  "{}; var wait any",            // lockSlow begins
			145: "{}; wait = m.hookPark(wait)", // it is about to park
			179: "m.hookAcquired(wait); {}",    // it has the lock
			206: "m.hookReleased(); {}",        // unlockSlow has checked for misuse
		},
	},
	"sync": {
		file:   "rwmutex.go",
		sha256: "4ecc9b2fa7771cbe37e1670e4caefd7a28939683bfe1614fcf5e9d545261d17f",
		added:  "added/sync.go",
		edits: map[int]string{
			74:  "rw.parkReader()",                               // RLock parks
			137: "rw.hookReleased(true); {}",                     // the last reader wakes the writer
			150: "slow := !rw.w.mu.LockAtOnce(); if slow { {} }", // Lock queues behind other writers
			155: "slow = true; rw.hookAwaitReaders(r); {}",       // it parks for the readers
			157: "if slow { rw.hookWriterAcquired() }; {}",       // it has the lock
			215: "if r > 0 { rw.hookReleased(false) }; {}",       // Unlock wakes the readers
		},
	},
}

// edit replaces the patch's file among a tool's arguments by an edited copy in workDir.
func (p patch) edit(args []string, workDir string) error {
	i := slices.IndexFunc(args, func(arg string) bool { return filepath.Base(arg) == p.file })
	if i < 0 {
		return unknownToolchain("it has no " + p.file + " where one was expected")
	}
	original, err := os.ReadFile(args[i])
	if err != nil {
		return err
	}
	if sum := sha256.Sum256(original); hex.EncodeToString(sum[:]) != p.sha256 {
		return unknownToolchain(args[i] + " differs from that of Go 1.26 and 1.27")
	}
	lines := strings.Split(string(original), "\n")
	for number, edit := range p.edits {
		lines[number-1] = strings.Replace(edit, "{}", lines[number-1], 1)
	}
	args[i], err = writeAs(args[i], filepath.Join(workDir, p.file), strings.Join(lines, "\n"))
	return err
}

// apply returns the compiler's arguments with the patch applied.
func (p patch) apply(args []string, workDir string) ([]string, error) {
	args = slices.Clone(args)
	// If the package is instrumented for coverage, the file was edited on its way into the cover tool.
	covered := strings.TrimSuffix(p.file, ".go") + ".cover.go"
	if !slices.ContainsFunc(args, func(arg string) bool { return filepath.Base(arg) == covered }) {
		if err := p.edit(args, workDir); err != nil {
			return nil, err
		}
	}
	source, err := internal.Source.ReadFile("gobuild/" + p.added)
	if err != nil {
		return nil, err
	}
	added := filepath.Join(workDir, "otelstats_hook.go")
	return append(args, added), os.WriteFile(added, source, 0o600)
}

// writeAs writes source to path, under the name by which stack traces are to know it. It returns path.
func writeAs(name, path, source string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return path, os.WriteFile(path, []byte("//line "+name+":1:1\n"+source), 0o600)
}

func unknownToolchain(reason string) error {
	return fmt.Errorf("cannot hook this Go toolchain: %s. "+
		"Choose a known one, as with GOTOOLCHAIN=go1.27.0, or update otelstats, or build with plain go", reason)
}
