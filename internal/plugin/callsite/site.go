// Package callsite captures stacks, and derives from them the name of a lock and the caller that uses it.
package callsite

import (
	"cmp"
	"path"
	"strconv"
	"strings"
)

// A Site is a source location. The zero value is an unknown location.
type Site struct {
	Function string
	File     string
	Line     int
}

// Compare orders sites by function, file and line.
func Compare(a, b Site) int {
	return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

// split separates a function's import path from the rest of its name.
func split(function string) (pkg, name string) {
	function = strings.ReplaceAll(function, "[...]", "")
	slash := strings.LastIndexByte(function, '/') + 1
	last, name, _ := strings.Cut(function[slash:], ".")
	return function[:slash] + strings.ReplaceAll(last, "%2e", "."), name
}

// Name returns the last element of the function's name: "get" for "cache.(*Cache).get".
func (s Site) Name() string {
	_, name := split(s.Function)
	return name[strings.LastIndexByte(name, '.')+1:]
}

// Short returns the function's name without the directories of its import path.
func (s Site) Short() string {
	pkg, name := split(s.Function)
	return packageName(pkg) + "." + name
}

// FileAndLine returns "file.go:12".
func (s Site) FileAndLine() string { return path.Base(s.File) + ":" + strconv.Itoa(s.Line) }

// Owner returns "package.Type" for a method or a closure in one, "package.Function"
// for other code, and "unknown" for an unknown site.
func (s Site) Owner() string {
	pkg, name := split(s.Function)
	if name == "" {
		return "unknown"
	}
	// A closure that was inlined is prefixed with its new caller: "run.(*cache).get.func1".
	if i := strings.LastIndex(name, "(*"); i >= 0 {
		name = name[i+len("(*"):]
	}
	if end := strings.IndexAny(name, ".)-"); end >= 0 {
		name = name[:end]
	}
	return packageName(pkg) + "." + name
}

// packageName guesses a package's name from its import path, without any major version suffix.
func packageName(importPath string) string {
	elements := strings.Split(importPath, "/")
	last := elements[len(elements)-1]
	isVersion := len(last) > 1 && last[0] == 'v' && strings.Trim(last[1:], "0123456789") == ""
	if isVersion && len(elements) > 1 {
		return elements[len(elements)-2]
	}
	return last
}
