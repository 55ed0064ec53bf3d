package gobuild

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

const (
	pluginPackage   = version.Module + "/otelstats"
	lockwaitPackage = version.Module + "/lockwait"
	hookPackage     = internalPrefix + "plugin/wait/hook"
)

// checkLibrary rejects a program whose copy of the engine is not this command's. The two are
// linked as one, and must agree with the patches. The rest of the library may be of any release.
func (l *linking) checkLibrary() error {
	// Both public packages import the hook package, unless their release has another layout.
	matches := l.has(hookPackage) || (!l.has(pluginPackage) && !l.has(lockwaitPackage))
	for _, pkg := range slices.Sorted(maps.Keys(l.config.archives)) {
		if dir, isInternal := strings.CutPrefix(pkg, internalPrefix); isInternal && matches {
			sums, err := readMember(l.config.archives[pkg], sumsMember)
			if err != nil {
				return err
			}
			if matches, err = matchesEngine(dir, strings.Fields(string(sums))); err != nil {
				return err
			}
		}
	}
	if matches {
		return nil
	}
	return fmt.Errorf("this program's otelstats library differs from the otelstats command (%s). %s",
		version.String(), l.findLibrary().advice())
}

// matchesEngine reports whether the package in a directory below internal, compiled from files with
// the given checksums, is as this command has it. A package that is no part of the engine always matches.
func matchesEngine(dir string, sums []string) (bool, error) {
	paths, err := fs.Glob(internal.Source, path.Join(dir, "*.go"))
	if err != nil || len(paths) == 0 {
		return true, err
	}
	found := 0
	for _, file := range paths {
		text, err := internal.Source.ReadFile(file)
		if err != nil {
			return false, err
		}
		// A test, and a file for one platform or build tag, need not have been compiled.
		isOptional := strings.Contains(path.Base(file), "_") || bytes.Contains(text, []byte("//go:build "))
		if slices.Contains(sums, sumOf(text)) {
			found++
		} else if !isOptional {
			return false, nil
		}
	}
	return found == len(sums), nil
}

// A library is the origin of a program's copy of this module.
type library struct {
	version    string // if it is a published version, and not replaced
	dir        string // if it is not, and its directory is known
	isVendored bool
}

func (l *linking) findLibrary() (lib library) {
	// The build information is right under any flags, such as -modfile, but has no absolute paths.
	text, _ := strconv.Unquote(l.config.modinfo)
	if info, err := debug.ParseBuildInfo(text); err == nil {
		for _, m := range append(info.Deps, &info.Main) {
			isPublished := m.Sum != "" || m != &info.Main // The main module's version may come from Git.
			if m.Path != version.Module || !isPublished {
				continue
			}
			if m = cmp.Or(m.Replace, m); m.Path == version.Module && m.Version != "(devel)" {
				lib.version = m.Version
			}
		}
	}
	var listed struct {
		Dir     string
		Replace struct{ Dir string }
	}
	printed, err := l.toolchain().goCommand("list", "-m", "-json", version.Module).Output()
	if err == nil && json.Unmarshal(printed, &listed) == nil {
		lib.dir, lib.isVendored = cmp.Or(listed.Dir, listed.Replace.Dir), listed.Dir == ""
	}
	return lib
}

// advice gives the command line that installs the matching otelstats command.
func (lib library) advice() string {
	var install string
	switch {
	case lib.version != "":
		install = "go install " + version.Module + "/cmd/otelstats@" + lib.version
	case lib.dir != "":
		install = "go -C " + quoteForShell(lib.dir) + " install ./cmd/otelstats"
	default:
		install = `go -C "$(go list -mod=mod -m -f '{{.Dir}}' ` + version.Module + `)" install ./cmd/otelstats`
	}
	if lib.isVendored {
		return "If the vendor directory is up to date, this installs the command that matches: " + install
	}
	return "This installs the command that matches: " + install
}

var shellWord = regexp.MustCompile(`^[\w@+=:,./-]+$`)

func quoteForShell(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
