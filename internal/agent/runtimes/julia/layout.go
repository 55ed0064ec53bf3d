package julia

import (
	"debug/dwarf"
	"errors"
	"fmt"
	"path"
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// A release describes how one minor version guards its compiler.
type release struct {
	// lock names the spin lock that a compilation begins with. Its first word is the task that owns it.
	lock string
	// wantsLock holds the bits of reentrant_timing that a task sets before it takes the lock.
	wantsLock byte
	// waitsForLLVM means that LLVM runs outside the lock, and that a thread sleeps while another generates its code.
	waitsForLLVM bool
}

var releases = map[string]release{
	"1.10": {lock: "jl_codegen_lock", wantsLock: 0xff},
	"1.12": {lock: "jl_typeinf_lock", wantsLock: 0b110, waitsForLLVM: true},
}

// A layout holds the offsets in the runtime's structures.
type layout struct {
	// These are in a thread's state.
	threadIndex, systemID, currentTask uint64
	// These are in a task: reentrant_timing, and its roots for the garbage collector.
	compilerDepth, roots uint64
}

var (
	layouts peek.Cache[layout]

	internalLibrary = regexp.MustCompile(`^libjulia-internal\.so\.(\d+\.\d+)`)
	codegenLibrary  = regexp.MustCompile(`^libjulia-codegen\.so`)
)

func findCompiler(t *runtimes.Target, m *peek.Memory) runtimes.LockReader {
	file := t.File(internalLibrary.MatchString)
	if file.Base == 0 {
		m.Fail(runtimes.ErrNotRunning)
		return nil
	}
	version := internalLibrary.FindStringSubmatch(path.Base(file.Path))[1]
	r, isKnown := releases[version]
	if !isKnown {
		m.Fail(runtimes.Unsupported(fmt.Sprintf("this is Julia %s, and only 1.10 and 1.12 are known", version)))
	}
	library := t.Library(m, file)
	v := library.Variables(r.lock, "jl_all_tls_states", "jl_all_tls_states_size", "jl_typeinf_func")
	c := &compiler{
		release: r, tasks: tasks{dir: t.Dir},
		lock: v[0].Address, threads: v[1].Address, threadCount: v[2].Address, inferFunction: v[3].Address,
	}
	c.layout = layouts.Get(m, library, func() (l layout) {
		library.WithFile(func(f peek.File) { m.Expect(l.find(f.DebugInfo())) })
		return l
	})
	threads := c.threadStates(m)
	if len(threads) == 0 || threads[0] == 0 {
		m.Fail(runtimes.ErrNotRunning)
	} else if r.waitsForLLVM {
		c.engine = t.Library(m, t.File(codegenLibrary.MatchString)).Variables("_ZL11engine_wait", "_ZL11engine_lock")
		if _, found := c.tasks.futexOf(c.kernelID(m, threads[0])); !found {
			m.Fail(errors.New("its threads can be identified only with glibc and ptrace access"))
		}
	}
	return c
}

// find sets the offsets from the debug information, which may be nil. It reports whether it found them all.
func (l *layout) find(info *dwarf.Data) bool {
	if info == nil {
		return false
	}
	wanted := map[string]*uint64{
		"_jl_tls_states_t.tid":          &l.threadIndex,
		"_jl_tls_states_t.system_id":    &l.systemID,
		"_jl_tls_states_t.current_task": &l.currentTask,
		"_jl_task_t.reentrant_timing":   &l.compilerDepth,
		"_jl_task_t.gcstack":            &l.roots,
	}
	var enclosing string
	for entries := info.Reader(); len(wanted) > 0; {
		entry, err := entries.Next()
		if entry == nil || err != nil {
			return false
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		offset, isMember := entry.Val(dwarf.AttrDataMemberLoc).(int64)
		if entry.Tag == dwarf.TagStructType {
			enclosing = name
		} else if field := wanted[enclosing+"."+name]; field != nil && isMember {
			*field = uint64(offset)
			delete(wanted, enclosing+"."+name)
		}
	}
	return true
}
