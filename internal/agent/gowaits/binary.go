package gowaits

import (
	"debug/buildinfo"
	"os/exec"
	"runtime/debug"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

// A Build is the way in which a program was built.
type Build int

// The builds.
const (
	NotGo Build = iota
	Tool        // the go command or otelstats, which only start other programs
	Uninstrumented
	Instrumented
)

// BuildOf reads the build information of the program that a command names.
func BuildOf(command string) Build {
	path, _ := exec.LookPath(command) // With an error, there is no path, or one that a shell would take.
	info, err := buildinfo.ReadFile(path)
	switch {
	case err != nil:
		return NotGo
	case info.Path == "cmd/go", info.Path == version.Module+"/cmd/otelstats":
		return Tool
	case slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == version.BuildSetting }):
		return Instrumented
	}
	return Uninstrumented
}
