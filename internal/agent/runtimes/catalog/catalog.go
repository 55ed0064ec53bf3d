// Package catalog lists the runtimes, and reports which one a process runs.
package catalog

import (
	"regexp"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/cpython"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/julia"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/jvm"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/ruby"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
)

// nodeMetadata is the symbol of node::per_process::metadata.
const nodeMetadata = "_ZN4node11per_process8metadataE"

// All lists the runtimes. A runtime that exposes only its mappings needs no package of its own.
var All = []*runtimes.Runtime{
	cpython.Runtime, ruby.Runtime, jvm.Runtime, julia.Runtime,
	{
		Name:       "node",
		Product:    "nodejs",
		Executable: regexp.MustCompile(`^node(js)?(-?\d+)?$`),
		Library:    regexp.MustCompile(`^libnode\.so`),
		Symbol:     nodeMetadata,
		PageSize:   256 << 10,
		// process.versions.node is the first member of the metadata, and a std::string begins with its data pointer.
		Version: func(m *peek.Memory, l peek.Library) string { return m.Name(m.Uint64(l.Symbol(nodeMetadata))) },
		Syntax: &runtimes.Syntax{
			Inline: regexp.MustCompile(`^(-e|-p|-pe|--(eval|print|run)(=.*)?)$`),
			Valued: regexp.MustCompile(
				`^(-r|-C|--(require|import|(experimental-)?loader|conditions|env-file|title))$`),
			Program: regexp.MustCompile(`\.[cm]?[jt]s$|(^|/)\.?bin/[\w.-]+$`),
		},
	},
	{
		Name:       "dotnet",
		Product:    ".NET",
		Executable: regexp.MustCompile(`^dotnet$`),
		Library:    regexp.MustCompile(`^libcoreclr\.so`),
		Syntax: &runtimes.Syntax{
			Valued:  regexp.MustCompile(`^--(runtimeconfig|depsfile)$`),
			Ignored: "exec",
			Program: regexp.MustCompile(`\.dll$`),
		},
		VersionInPath: regexp.MustCompile(`/Microsoft\.NETCore\.App/([^/]+)/libcoreclr\.so$`),
	},
	{
		Name:          "erlang",
		Product:       "BEAM",
		Executable:    regexp.MustCompile(`^beam(\.\w+)*$`),
		VersionInPath: regexp.MustCompile(`/erts-([\d.]+)/bin/beam`),
	},
	{
		Name:       "pypy",
		Product:    "pypy",
		Executable: regexp.MustCompile(`^pypy[\d.]*(-c)?$`),
		Library:    regexp.MustCompile(`^libpypy`),
		Syntax:     cpython.Runtime.Syntax,
	},
	{
		Name:       "luajit",
		Product:    "luajit",
		Executable: regexp.MustCompile(`^luajit(-.*)?$`),
		Library:    regexp.MustCompile(`^libluajit`),
		Symbol:     "luaJIT_setmode",
		Syntax: &runtimes.Syntax{
			Inline:  regexp.MustCompile(`^-e`),
			Valued:  regexp.MustCompile(`^-[jl]$`),
			Program: regexp.MustCompile(`\.lua$`),
		},
		VersionInPath: regexp.MustCompile(`/(?:luajit-|libluajit-5\.1\.so\.)(\d+\.[\w.-]+)$`),
	},
}

// Recognize returns the runtime of a process, by the base name of its executable or by its libraries.
func Recognize(executable string, list mappings.List) *runtimes.Runtime {
	isNamed := func(r *runtimes.Runtime) bool { return r.Executable.MatchString(executable) }
	if i := slices.IndexFunc(All, isNamed); i >= 0 {
		return All[i]
	}
	return only(func(r *runtimes.Runtime) bool { return runtimes.HasFile(list, r.Library) })
}

// Linked returns the runtime that is a part of the executable itself, as CPython can be of uWSGI.
func Linked(t *runtimes.Target) *runtimes.Runtime {
	return only(func(r *runtimes.Runtime) bool {
		lookUp := func(m *peek.Memory) { m.Library(t.ExecutableFile().Base).Symbol(r.Symbol) }
		return r.Symbol != "" && t.WithMemory(lookUp) == nil
	})
}

// only returns the one runtime that is inside a process. With several, whose code is indistinguishable, it is unknown.
func only(isInside func(*runtimes.Runtime) bool) *runtimes.Runtime {
	inside := slices.DeleteFunc(slices.Clone(All), func(r *runtimes.Runtime) bool { return !isInside(r) })
	if len(inside) != 1 {
		return runtimes.Unknown
	}
	return inside[0]
}
