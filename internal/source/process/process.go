package process

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/tail"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
)

// A process is what is known of one member of the family.
type process struct {
	id         ID
	found      time.Time
	age        time.Duration // since found, at the latest sample
	executable string
	runtime    *runtime

	measured    bool // it has a JIT whose mappings mean something
	bytes, peak int64
	uncollected bool // no collection has had the latest bytes
	refused     bool // that it cannot be read has been told

	insight        insight          // nil if the runtime has none
	code           []mappings.Range // Ruby's, at the latest sample
	hasTrampolines bool             // its perf map has shown CPython's

	ownPID   int // by which it knows itself; zero until it is needed
	perfPath string
	perf     *tail.Follower  // nil until there is a perf map
	sizes    *emit.CodeSizes // nil until its first entry
}

// sample reads the process's mappings, and its perf map.
func (p *process) sample(e *bridge.Engine) error {
	executable, err := Executable(p.id.PID)
	if err != nil {
		return err
	}
	// Reading the mappings holds up the process's own changes to them, so it is not done for nothing.
	var list mappings.List
	if executable != p.executable || p.runtime.measure != nil {
		if list, err = mappings.Of(p.id.PID); err != nil {
			return err
		}
	}
	// The mappings of a process that exits, or becomes another program, while they are read are cut short.
	if after, err := Executable(p.id.PID); err != nil || after != executable {
		return err
	}
	if executable != p.executable || p.runtime == unknown { // which may have loaded a runtime since
		p.become(executable, recognise(executable, list))
	}
	p.age = time.Since(p.found)
	p.followPerfMap(e)
	if p.runtime.measure == nil {
		return nil
	}
	if p.insight != nil {
		p.insight.sample(p.id.PID, list)
	}
	bytes, err := p.runtime.measure(p, list)
	if err != nil {
		return err
	}
	if after, err := Executable(p.id.PID); err != nil || after != executable { // measuring may have read them again
		return err
	}
	p.bytes, p.peak, p.uncollected = bytes, max(p.peak, bytes), true
	p.measured = p.runtime != unknown || p.peak > 0
	return nil
}

// become forgets the figures of a process that has turned out to be another runtime.
func (p *process) become(executable string, r *runtime) {
	if r != p.runtime {
		p.measured, p.peak = false, 0
	}
	if executable != p.executable || r != p.runtime {
		p.insight, p.code, p.hasTrampolines = nil, nil, false
		if r.newInsight != nil {
			p.insight = r.newInsight()
		}
	}
	p.executable, p.runtime = executable, r
}

func (p *process) String() string { return fmt.Sprintf("%s (pid %d)", p.executable, p.id.PID) }

func (p *process) origin(source string) emit.Origin {
	return emit.NewOrigin(p.runtime.name, source, schema.PID.Int(p.id.PID))
}

// followPerfMap reads what the process has added to its perf map, if it writes one.
func (p *process) followPerfMap(e *bridge.Engine) {
	if p.perf == nil {
		if p.ownPID == 0 {
			p.ownPID = ownPID(p.id.PID)
		}
		if folder, known := tmpOf(p.id.PID); known { // which can change, as when it enters a container
			p.perfPath = fmt.Sprintf("%s/perf-%d.map", folder, p.ownPID)
		}
		if info, err := os.Lstat(p.perfPath); err != nil || !info.Mode().IsRegular() {
			return
		}
		reader := files.NewReader(perfMapSink{p, e.JIT}, e.Losses, "perfmap")
		reader.Format, reader.Quiet = "perfmap", true
		// A map outlives its process, and the pid is used again.
		p.perf = reader.NewFollower([]string{p.perfPath}, files.FollowOptions{Since: p.id.started()})
	}
	p.perf.Poll(context.Background())
}

func (p *process) close() {
	if p.perf != nil {
		p.perf.Close(context.Background())
	}
}

// A perfMapSink is a [files.Sink] for one process's perf map.
type perfMapSink struct {
	process  *process
	recorder *emit.JITRecorder
}

// Open starts the series afresh, since the JVM writes its whole map again each time that it is asked.
func (s perfMapSink) Open(*files.Input) files.Items {
	s.process.sizes = s.recorder.NewCodeSizes(s.process.origin("perfmap"))
	return s
}

func (s perfMapSink) Take(item any) {
	entry := item.(*perfmap.Entry)
	if s.process.runtime.name == "cpython" && strings.HasPrefix(entry.Name, "py::") {
		s.process.hasTrampolines, s.process.peak = true, 0
	}
	if files.IsCompiledCode(entry) {
		s.process.sizes.Record(entry.Size)
	}
}

func (perfMapSink) Close() {}
