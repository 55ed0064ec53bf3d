package process

import (
	"path"
	"regexp"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
)

// A jitRuntime is a rule for reading the processes of one language runtime.
type jitRuntime struct {
	name string
	// A runtime is known by the base name of its executable or, inside another program, by that of its library.
	executable, library *regexp.Regexp
	// symbol, if not empty, is exported by a program that has the runtime linked into it.
	symbol string
	// measure returns the bytes that are the JIT's. It is nil if the mappings say nothing about that.
	measure func(*process, mappings.List) (int64, error)
	// hasReadOnlyCode says that the figure depends only on the executable mappings that cannot be written.
	hasReadOnlyCode bool
	// newInsight is nil for a runtime that tells nothing more.
	newInsight func() insight
	// hint says how to turn on a JIT that is off by default.
	hint string

	// syntax is nil if the command line names no program.
	syntax *commandSyntax
	// version and versionInPath may be nil. The group of the second matches the version in the path of a mapped file.
	version       func(*process) string
	versionInPath *regexp.Regexp
}

var (
	cpython = &jitRuntime{
		name:            "cpython",
		executable:      regexp.MustCompile(`^python[\d.]*[a-z]?$`),
		library:         regexp.MustCompile(`^libpython3`),
		symbol:          "Py_GetVersion",
		measure:         measureCPython,
		hasReadOnlyCode: true,
		hint:            "set PYTHON_JIT=1, with a build of CPython 3.13 or later that has the JIT",
		syntax:          pythonSyntax,
		version:         exported(cpythonVersion),
		versionInPath:   regexp.MustCompile(`/(?:lib)?python(\d\.\d+)[^/]*$`),
	}
	runtimes = []*jitRuntime{cpython, {
		name:            "ruby",
		executable:      regexp.MustCompile(`^ruby[\d.]*$`),
		library:         regexp.MustCompile(`^libruby[-.]`),
		symbol:          "ruby_version",
		measure:         measureRuby,
		hasReadOnlyCode: true,
		newInsight:      func() insight { return new(yjit) },
		hint:            "pass --yjit, or set RUBY_YJIT_ENABLE=1",
		syntax:          rubySyntax,
		version:         exported(rubyVersion),
		versionInPath:   regexp.MustCompile(`/libruby[^/]*\.so\.([\d.]+)$`),
	}, {
		name:       "node",
		executable: regexp.MustCompile(`^node(js)?(-?\d+)?$`),
		library:    regexp.MustCompile(`^libnode\.so`),
		symbol:     nodeMetadata,
		measure:    measureAny,
		syntax:     nodeSyntax,
		version:    exported(nodeVersion),
	}, {
		name:       "jvm",
		executable: regexp.MustCompile(`^javaw?$`),
		library:    libjvm,
		measure:    measureAny,
		newInsight: func() insight { return new(jvm) },
		syntax:     javaSyntax,
		version:    jvmVersion,
	}, {
		name:          "julia",
		executable:    regexp.MustCompile(`^julia(-debug|-?[\d.]+)?$`),
		library:       regexp.MustCompile(`^libjulia\.so`),
		syntax:        juliaSyntax,
		versionInPath: regexp.MustCompile(`/libjulia\.so\.([\d.]+)$`),
	}, {
		name:          "dotnet",
		executable:    regexp.MustCompile(`^dotnet$`),
		library:       regexp.MustCompile(`^libcoreclr\.so`),
		measure:       measureAny,
		syntax:        dotnetSyntax,
		versionInPath: regexp.MustCompile(`/Microsoft\.NETCore\.App/([^/]+)/libcoreclr\.so$`),
	}, {
		name:          "erlang",
		executable:    regexp.MustCompile(`^beam(\.\w+)*$`),
		measure:       measureAny,
		versionInPath: regexp.MustCompile(`/erts-([\d.]+)/bin/beam`),
	}, {
		name:       "pypy",
		executable: regexp.MustCompile(`^pypy[\d.]*(-c)?$`),
		library:    regexp.MustCompile(`^libpypy`),
		measure:    measureAny,
		syntax:     pythonSyntax,
	}, {
		name:          "luajit",
		executable:    regexp.MustCompile(`^luajit(-.*)?$`),
		library:       regexp.MustCompile(`^libluajit`),
		symbol:        "luaJIT_setmode",
		measure:       measureAny,
		syntax:        luaSyntax,
		versionInPath: regexp.MustCompile(`/(?:luajit-|libluajit-5\.1\.so\.)(\d+\.[\w.-]+)$`),
	}}
	unknown = &jitRuntime{name: "unknown", measure: measureAny}
)

// recognise returns the runtime of a process. One that embeds several is unknown, since their code cannot be told apart.
func recognise(executable string, list mappings.List) *jitRuntime {
	if i := slices.IndexFunc(runtimes, func(r *jitRuntime) bool { return r.executable.MatchString(executable) }); i >= 0 {
		return runtimes[i]
	}
	embedded := slices.DeleteFunc(slices.Clone(runtimes), func(r *jitRuntime) bool { return !hasFile(list, r.library) })
	if len(embedded) != 1 {
		return unknown
	}
	return embedded[0]
}

// hasFile reports whether a file whose base name matches is mapped as code. None matches a nil pattern.
func hasFile(list mappings.List, name *regexp.Regexp) bool {
	return name != nil && slices.ContainsFunc(list, func(m mappings.Mapping) bool {
		return m.Executable && m.Path != "" && name.MatchString(path.Base(m.Path))
	})
}

// RuntimeOf returns the jit.name for the base name of an executable.
func RuntimeOf(executable string) string { return recognise(executable, nil).name }

func measureAny(p *process, list mappings.List) (int64, error) {
	code, err := mappings.Measure(p.folder(), list)
	return code.Total(), err
}

var jitDump = regexp.MustCompile(`^jit-\d+\.dump$`)

// measureCPython leaves out the trampolines of -X perf and -X perf_jit. The JIT is off while they are in use.
func measureCPython(p *process, list mappings.List) (int64, error) {
	if p.perf != nil && p.perf.hasTrampolines || hasFile(list, jitDump) {
		return 0, nil
	}
	code, err := mappings.Measure(p.folder(), list)
	return code.ReadOnly, err
}

func measureRuby(p *process, list mappings.List) (bytes int64, err error) {
	p.code = list.ReadOnlyCode(p.code)
	for _, r := range p.code {
		bytes += r.Size()
	}
	used, err := mappings.Measure(p.folder(), list)
	reserved := list.Code().ReadOnly - used.ReadOnly
	return max(bytes-reserved, 0), err
}
