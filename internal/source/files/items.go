package files

import (
	"hash/maphash"
	"io"
	"regexp"

	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

func (s *session) dump(d pystats.Stats) {
	var twin string
	s.count(func(t *Tally) {
		t.Dumps += d.Dumps
		twin = s.reader.forks.twin(s.Name, d)
	})
	if _, ok := d.Counters[pystats.Total]; !ok {
		s.reader.hint("%s has no JIT memory lines; they need CPython 3.14 or later, built with the JIT", s.Name)
	}
	if twin != "" {
		s.reader.note("%s has the same JIT figures as %s; if one is a forked child's copy of the other, they count twice", s.Name, twin)
	}
	s.reader.Sink.Dump(d)
}

// A forkDetector spots dumps with equal JIT figures. A child inherits its parent's
// counts, and nothing else tells its dump from that of an independent process.
type forkDetector struct {
	seed  maphash.Seed
	names map[uint64]string
}

// twin returns the name of an earlier dump like d, if there is one among the latest.
func (f *forkDetector) twin(name string, d pystats.Stats) string {
	const maxRemembered = 1 << 14
	sizes := d.Histograms[pystats.TraceSize]
	if d.Counters[pystats.Total] == 0 || sizes == nil {
		return ""
	}
	if f.names == nil || len(f.names) >= maxRemembered {
		f.seed, f.names = maphash.MakeSeed(), make(map[uint64]string)
	}
	key := maphash.Comparable(f.seed, struct {
		code, data int64
		sizes      pystats.Histogram
	}{d.Counters[pystats.Code], d.Counters[pystats.Data], *sizes})
	twin, ok := f.names[key]
	if !ok {
		f.names[key] = name
	}
	if twin == name {
		return "an earlier dump in it"
	}
	return twin
}

func (s *session) statement(st juliatrace.Statement) {
	s.count(func(t *Tally) { t.Statements++ })
	if !st.Timed && !s.untimed {
		s.untimed = true
		s.reader.hint("%s has statements without times, which are only counted; Julia 1.12 adds times with --trace-compile-timing", s.Name)
	}
	if s.trace == nil {
		s.trace = s.reader.Sink.Trace(&s.Input)
	}
	s.trace.Statement(st)
}

// perfMapDialects tells runtimes by how they name the first entry of a map.
var perfMapDialects = []struct {
	runtime string
	name    *regexp.Regexp
}{
	{"ruby", regexp.MustCompile(`^(\[JIT\] |zjit::|[YZ]JIT)`)},
	{"node", regexp.MustCompile(`^(JS|Builtin|BytecodeHandler|LazyCompile|Function|Script|Eval|RegExp|Stub):`)},
	{"cpython", regexp.MustCompile(`^py::`)},
	{"jvm", regexp.MustCompile(`\b(java|jdk|sun)\.\w+\.|^(Interpreter|flush_icache_stub|StubRoutines.*)$`)},
}

func (s *session) entry(e perfmap.Entry) {
	if !s.counted {
		for _, dialect := range perfMapDialects {
			if s.Runtime == "" && dialect.name.MatchString(e.Name) {
				s.Runtime = dialect.runtime
			}
		}
	}
	s.count(func(t *Tally) { t.Entries++ })
	s.reader.Sink.Entry(&s.Input, e)
}

func (s *session) profile() error {
	p, err := vernier.Read(s.stream)
	if err != nil {
		return err
	}
	if !s.muted {
		s.count(func(t *Tally) { t.Profiles++ })
		s.reader.Sink.Profile(&s.Input, p)
	}
	return io.EOF
}
