package process

import (
	"path"
	"regexp"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
)

// A runtime is a rule for reading a process's mappings.
type runtime struct {
	name string
	// A runtime is known by the base name of its executable or, inside another program, by that of its library.
	executable, library *regexp.Regexp
	// measure returns the bytes that are the JIT's. It is nil if the mappings say nothing about that.
	measure func(*process, mappings.List) (int64, error)
	// newInsight is nil for a runtime that tells nothing more.
	newInsight func() insight
	// hint says how to turn on a JIT that is off by default.
	hint string
}

var (
	runtimes = []*runtime{
		{
			name: "cpython", executable: regexp.MustCompile(`^python[\d.]*[a-z]?$`), library: regexp.MustCompile(`^libpython3`),
			measure: measureCPython, hint: "set PYTHON_JIT=1, with a build of CPython 3.13 or later that has the JIT",
		},
		{
			name: "ruby", executable: rubyProgram, library: libruby, newInsight: func() insight { return new(yjit) },
			measure: measureRuby, hint: "pass --yjit, or set RUBY_YJIT_ENABLE=1",
		},
		{name: "node", executable: regexp.MustCompile(`^node(js)?(-?\d+)?$`), library: regexp.MustCompile(`^libnode\.so`), measure: measureAny},
		{
			name: "jvm", executable: regexp.MustCompile(`^javaw?$`), library: libjvm, newInsight: func() insight { return new(jvm) },
			measure: measureCommitted,
		},
		{name: "julia", executable: regexp.MustCompile(`^julia(-debug|-?[\d.]+)?$`), library: regexp.MustCompile(`^libjulia\.so`)},
		{name: "dotnet", executable: regexp.MustCompile(`^dotnet$`), library: regexp.MustCompile(`^libcoreclr\.so`), measure: measureAny},
		{name: "erlang", executable: regexp.MustCompile(`^beam(\.\w+)*$`), measure: measureAny},
		{name: "pypy", executable: regexp.MustCompile(`^pypy[\d.]*(-c)?$`), library: regexp.MustCompile(`^libpypy`), measure: measureAny},
		{name: "luajit", executable: regexp.MustCompile(`^luajit(-.*)?$`), library: regexp.MustCompile(`^libluajit`), measure: measureAny},
	}
	unknown = &runtime{name: "unknown", measure: measureAny}
)

// recognise returns the runtime of a process. One that embeds several is unknown, since their code cannot be told apart.
func recognise(executable string, list mappings.List) *runtime {
	if i := slices.IndexFunc(runtimes, func(r *runtime) bool { return r.executable.MatchString(executable) }); i >= 0 {
		return runtimes[i]
	}
	embedded := slices.DeleteFunc(slices.Clone(runtimes), func(r *runtime) bool { return !hasFile(list, r.library) })
	if len(embedded) != 1 {
		return unknown
	}
	return embedded[0]
}

// findFile returns an executable mapping of a file whose base name matches. None matches a nil pattern.
func findFile(list mappings.List, name *regexp.Regexp) (mappings.Mapping, bool) {
	for _, m := range list {
		if name != nil && m.Executable && m.Path != "" && name.MatchString(path.Base(m.Path)) {
			return m, true
		}
	}
	return mappings.Mapping{}, false
}

func hasFile(list mappings.List, name *regexp.Regexp) bool {
	_, found := findFile(list, name)
	return found
}

// RuntimeOf returns the jit.name for the base name of an executable.
func RuntimeOf(executable string) string { return recognise(executable, nil).name }

func measureAny(p *process, list mappings.List) (int64, error) {
	code, err := mappings.Measure(p.id.PID, list)
	return code.Total(), err
}

// measureCommitted is for a runtime that makes its reservation executable only as it needs it. That spares reading the details.
func measureCommitted(_ *process, list mappings.List) (int64, error) { return list.Code().Total(), nil }

var jitDump = regexp.MustCompile(`^jit-\d+\.dump$`)

// measureCPython leaves out the trampolines of -X perf and -X perf_jit. The JIT is off while they are in use.
func measureCPython(p *process, list mappings.List) (int64, error) {
	if p.hasTrampolines || hasFile(list, jitDump) {
		return 0, nil
	}
	return list.Code().ReadOnly, nil
}

func measureRuby(p *process, list mappings.List) (bytes int64, err error) {
	p.code = list.ReadOnlyCode(p.code)
	for _, r := range p.code {
		bytes += r.Size()
	}
	return bytes, nil
}
