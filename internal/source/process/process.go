package process

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/tail"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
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

	perfPath string
	perf     *tail.Follower  // nil until there is a perf map
	sizes    *emit.CodeSizes // nil until its first entry
}

// sample reads the process's mappings.
func (p *process) sample() error {
	executable, err := Executable(p.id.PID)
	if err != nil {
		return err
	}
	runtime := p.runtime
	if executable != p.executable {
		runtime = recognise(executable)
	}
	var usage procmaps.Usage
	if runtime.bytes != nil {
		if usage, err = procmaps.Process(p.id.PID); err != nil {
			return err
		}
	}
	// The mappings of a process that exits, or becomes another program, while they are read are cut short.
	if after, err := Executable(p.id.PID); err != nil || after != executable {
		return err
	}
	p.age = time.Since(p.found)
	if runtime != p.runtime {
		p.measured, p.peak = false, 0
	}
	p.executable, p.runtime = executable, runtime
	if runtime.bytes != nil {
		p.bytes = runtime.bytes(usage)
		p.peak, p.uncollected = max(p.peak, p.bytes), true
		p.measured = runtime != unknown || p.peak > 0
	}
	return nil
}

func (p *process) String() string { return fmt.Sprintf("%s (pid %d)", p.executable, p.id.PID) }

func (p *process) origin(source string) emit.Origin {
	return emit.NewOrigin(p.runtime.name, source, schema.PID.Int(p.id.PID))
}

// followPerfMap reads what the process has added to its perf map, if it writes one.
func (p *process) followPerfMap(e *bridge.Engine) {
	if p.perf == nil {
		if p.perfPath == "" {
			p.perfPath = perfMapPath(p.id.PID)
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

func (s perfMapSink) Take(item any) { s.process.sizes.Record(item.(*perfmap.Entry).Size) }
func (perfMapSink) Close()          {}
