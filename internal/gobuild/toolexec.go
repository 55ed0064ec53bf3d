package gobuild

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal"
	"github.com/otelstatsgo/otelstats-go/internal/gobuild/locknames"
)

// A step is one run of one of the toolchain's programs.
type step struct {
	tool string
	args []string
	note func(message string) // tells the user something that does not fail the build
}

// Toolexec runs a command that the go command has handed over, with the hook added if it is one that needs that.
// If the tool itself fails, it has told why, and the error is an [exec.ExitError].
func Toolexec(command []string, note func(message string)) error {
	s := &step{tool: command[0], args: command[1:], note: note}
	name := strings.TrimSuffix(filepath.Base(s.tool), ".exe")
	hooked := map[string]func() error{"compile": s.compile, "cover": s.cover, "link": s.link}[name]
	switch {
	case hooked == nil:
		return become(s.tool, s.args)
	case slices.Equal(s.args, []string{"-V=full"}):
		return s.identify()
	case slices.Contains(s.args, "-race"):
		// RWMutex hides its slow paths from the race detector, which would take our own accesses there for races.
		if name == "link" {
			note("the hook is off under -race, so this program measures only its lockwait locks")
		}
		return become(s.tool, s.args)
	}
	return hooked()
}

// identify prints the tool's version with ours added. The go command makes that
// part of each key in its cache, which keeps hooked and plain builds apart.
func (s *step) identify() error {
	cmd := exec.Command(s.tool, s.args...)
	cmd.Stderr = os.Stderr
	version, err := cmd.Output()
	if err != nil {
		return err
	}
	// Hashing the source, and not the whole command, keeps the cache through releases that leave the hook alone.
	hash := sha256.New()
	hash.Write([]byte(runtime.Version()))
	err = fs.WalkDir(internal.Source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := internal.Source.ReadFile(path)
		hash.Write(source)
		return err
	})
	if err != nil {
		return err
	}
	_, err = fmt.Printf("%s+otelstats.%x\n", strings.TrimSpace(string(version)), hash.Sum(nil)[:8])
	return err
}

func (s *step) compile() error {
	archive := s.flag("-o")
	if p, patched := patches[s.flag("-p")]; patched && s.isStandard() {
		var err error
		if s.args, err = p.apply(s.args, filepath.Dir(archive)); err != nil {
			return err
		}
	}
	sources, err := s.sources()
	if err != nil || !locknames.MayLock(sources) || !slices.Contains(s.args, "-pack") {
		return become(s.tool, s.args) // the compiler explains a file that cannot be read
	}

	compiler := inherit(exec.Command(s.tool, s.args...))
	if err := compiler.Start(); err != nil {
		return err
	}
	names, namesErr := s.lockNames(sources)
	if err := compiler.Wait(); err != nil {
		return err
	}
	if namesErr != nil {
		s.note(fmt.Sprintf("some locks in this package will be named after their call sites: %v", namesErr))
	}
	if len(names) == 0 {
		return nil
	}
	return appendMember(archive, namesMember, []byte(names.Index()))
}

func (s *step) cover() error {
	configPath := s.flag("-pkgcfg")
	var config struct{ PkgPath string }
	if data, err := os.ReadFile(configPath); err == nil {
		_ = json.Unmarshal(data, &config) // the tool explains a bad one
	}
	if p, patched := patches[config.PkgPath]; patched {
		if err := p.edit(s.args, filepath.Dir(configPath)); err != nil {
			return err
		}
	}
	return become(s.tool, s.args)
}

// flag returns the value of a flag, or "". As for the tool itself, the last one counts.
func (s *step) flag(name string) (value string) {
	for i, arg := range s.args {
		given, joined, hasValue := strings.Cut(arg, "=")
		switch {
		case given != name && given != "-"+name:
		case hasValue:
			value = joined
		case i+1 < len(s.args):
			value = s.args[i+1]
		}
	}
	return value
}

func (s *step) isStandard() bool {
	return slices.Contains(s.args, "-std")
}

// inherit gives cmd this process's standard streams.
func inherit(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

// ExitStatus returns the status of the program that err is about, if it ran and failed.
func ExitStatus(err error) (status int, ran bool) {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), true
	}
	return 0, false
}
