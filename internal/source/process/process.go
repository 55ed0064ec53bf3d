package process

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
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
	unseen      bool // no collection has had the latest bytes
	refused     bool // that it cannot be read has been told

	perfPath string
	perf     *files.Follower // nil until there is a perf map
	sizes    sizes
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
	if p.age = time.Since(p.found); runtime != p.runtime {
		p.measured, p.peak = false, 0
	}
	if p.executable, p.runtime = executable, runtime; runtime.bytes != nil {
		p.bytes = runtime.bytes(usage)
		p.peak, p.unseen = max(p.peak, p.bytes), true
		p.measured = runtime != unknown || p.peak > 0
	}
	return nil
}

func (p *process) String() string { return fmt.Sprintf("%s (pid %d)", p.executable, p.id.PID) }

func (p *process) origin(source string) emit.Origin {
	return emit.NewOrigin(p.runtime.name, source, schema.PID.Int(p.id.PID))
}

// followPerfMap reads what the process has added to its perf map, if it writes one.
func (p *process) followPerfMap(losses *collect.Ledger) {
	if p.perf == nil {
		if p.perfPath == "" {
			p.perfPath = PerfMap(p.id.PID)
		}
		if info, err := os.Lstat(p.perfPath); err != nil || !info.Mode().IsRegular() {
			return
		}
		reader := files.NewReader(&p.sizes, losses, "perfmap")
		reader.Quiet = true
		p.perf = reader.NewFollower(p.perfPath)
		p.perf.Since = p.id.Started() // a map outlives its process, and the pid is used again
	}
	p.perf.Poll(context.Background())
}

func (p *process) close() {
	if p.perf != nil {
		p.perf.Close(context.Background())
	}
}

// sizes is an [files.Sink] for one process's perf map.
type sizes struct {
	files.Discard
	collect.Histogram
	from  *files.Input
	start time.Time
}

func (s *sizes) Entry(in *files.Input, e perfmap.Entry) {
	if in != s.from { // the JVM writes its whole map again each time that it is asked
		*s = sizes{from: in, start: time.Now()}
	}
	s.Record(e.Size)
}
