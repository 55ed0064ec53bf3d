package process

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// A description identifies the program that a process runs. What cannot be read is left empty.
type description struct {
	program, project string        // the second distinguishes a generic program from unrelated ones
	given            attribute.Set // by its own OTEL_* variables
	container        string
	product, version string // of its runtime
	// isWorker means that its parent has started it for its own work, with a command line that names no program.
	isWorker bool
}

func (d *description) isSameProgram(other *description) bool {
	return d.program == other.program && d.project == other.project
}

// isApartFrom reports whether a process is in another container than other, or sets another name or instance.
func (d *description) isApartFrom(other *description) bool {
	key := metrics.KeyOf(d.given)
	namesItselfApart := key != (metrics.ServiceKey{}) && key != metrics.KeyOf(other.given)
	return d.container != other.container || namesItselfApart
}

// awaitsVersion reports whether a runtime is so young that it may not have set its version yet.
func (p *program) awaitsVersion() bool {
	return p.description.version == "" && p.Runtime != runtimes.Unknown && p.IsStarting(2*time.Second)
}

// describe reads the description. A process that has begun to exit keeps the one that it had.
func (p *process) describe() {
	args := p.host.commandLine(p.thread)
	if len(args) == 0 {
		return
	}
	program, script := p.Runtime.ProgramIn(args, p.Executable)
	d := description{
		program:   program,
		project:   p.description.project,
		given:     p.givenResource(args),
		container: containerIn(p.controlGroups()),
		product:   cmp.Or(p.reading.Product, p.Runtime.Product),
		version:   p.description.version,
		isWorker:  p.Runtime.WorkerOption != "" && slices.Contains(args, p.Runtime.WorkerOption),
	}
	if !p.isSettled || program != p.description.program { // A later change of directory does not rename it.
		d.project = p.projectOf(cmp.Or(program, p.Executable), script, args)
	}
	if !p.isSettled || d.version == "" {
		d.version = cmp.Or(p.Version(&p.reading), d.version)
	}
	if after, err := p.host.Executable(p.thread); err == nil && after == p.Executable {
		p.description = d
	}
}

func (p *process) controlGroups() (paths []string) {
	proc, err := p.host.files.Proc(p.thread)
	if err != nil {
		return nil
	}
	groups, _ := proc.Cgroups()
	for _, group := range groups {
		paths = append(paths, group.Path)
	}
	return paths
}

// containerPath matches a cgroup that is a container's, or lies inside one. Of nested containers, it takes
// the innermost. The forms are those of Docker, containerd, CRI-O and Podman, under the systemd driver and the
// cgroupfs one. The monitor that CRI-O runs beside a container, in crio-conmon-ID, is not in it.
var containerPath = regexp.MustCompile(
	`^.*[/:](?:(?:docker|cri-containerd|containerd|nerdctl|crio|libpod)-)?([0-9a-f]{64})(?:\.scope)?(?:/|$)`)

// containerIn returns the container that one of a process's cgroups names.
// Under cgroup v1 it has many, and under v2 one.
func containerIn(paths []string) string {
	for _, path := range paths {
		if match := containerPath.FindStringSubmatch(path); match != nil {
			return match[1]
		}
	}
	return ""
}
