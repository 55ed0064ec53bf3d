package process

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// A service is one instance of a program: a root process and its descendants. It is immutable.
type service struct {
	root     *process
	instance string
	start    time.Time
	isOlder  bool // than the monitor

	// These follow the main process.
	resource attribute.Set
	key      metrics.ServiceKey
	// awaitsVersion delays the export. A resource that gained a version later would be a second series
	// of Prometheus's target_info, which makes every join with that metric fail.
	awaitsVersion bool
}

func (s *service) name() string {
	name, _ := s.resource.Value(schema.ServiceName)
	return name.AsString()
}

// instanceOf derives a service.instance.id from values that are unique to the process, and the same to any monitor.
// Containers repeat pids, and two can start within one clock tick, so the pid's namespace is a part of it.
func instanceOf(root *process) string {
	h := root.host
	namespace, _ := os.Readlink(root.dir() + "/ns/pid") // the rest will do
	name := fmt.Sprintf("otelstats:%s/%s/%d/%d", cmp.Or(h.boot, h.Name), namespace, h.ownPID(root.pid), root.start)
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(name)).String()
}

// mainOf returns the member that a service is known by: the oldest with a JIT, and if possible no wrapper such as npm.
func mainOf(members []*process) *process {
	rank := func(p *process) int {
		switch {
		case !p.hasJIT():
			return 2
		case isWrapper(p.name()):
			return 1
		}
		return 0
	}
	return slices.MinFunc(members, func(a, b *process) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), oldestFirst(a, b))
	})
}

// updateService returns the service of a root, whose resource follows the main process.
// While no member has a JIT, it stays as it was.
func (m *Monitor) updateService(root, main *process) *service {
	const uncertainty = 100 * time.Millisecond // of a process's start
	host := root.host
	if root.founded == nil {
		root.founded = &service{
			root: root, instance: instanceOf(root), start: host.seriesStart(root.identity),
			isOlder: !m.config.IsParent && host.started(root.identity).Add(uncertainty).Before(m.began),
		}
	} else if !main.hasJIT() {
		return root.founded
	}
	s, d, name := *root.founded, &main.description, main.serviceName()
	if root == m.sole && (!main.hasJIT() || !main.isSharedName(m.config.SoleName)) {
		name = m.config.SoleName
	}
	attrs := []attribute.KeyValue{
		schema.ServiceName.String(text.NameOrUnknown(name)), schema.ServiceInstance.String(s.instance),
	}
	for key, value := range map[attribute.Key]string{
		schema.HostName:       host.Name,
		schema.ContainerID:    d.container,
		schema.RuntimeName:    d.product,
		schema.RuntimeVersion: d.version,
	} {
		if value != "" {
			attrs = append(attrs, key.String(text.Name(value)))
		}
	}
	s.resource = attribute.NewSet(slices.Concat(attrs, d.given.ToSlice(), m.output.Given)...) // The last value wins.
	s.key, s.awaitsVersion = metrics.KeyOf(s.resource), main.awaitsVersion()
	root.founded = &s
	return &s
}

// serviceName returns the default name of a service whose main process runs p.
func (p *program) serviceName() string {
	if p.description.project == "" {
		return p.name()
	}
	return p.description.project + "-" + p.name()
}

// isSharedName reports whether unrelated programs would be started by the same command as p.
func (p *program) isSharedName(command string) bool {
	interpreter := p.Runtime.Executable
	isInterpreter := interpreter != nil && interpreter.MatchString(command) && p.description.program != ""
	return isInterpreter || isWrapper(command) || generic.MatchString(command)
}
