package process

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// These two are all that is exported from another process's environment, since the rest holds secrets.
const (
	nameVariable       = "OTEL_SERVICE_NAME="
	attributesVariable = "OTEL_RESOURCE_ATTRIBUTES="
)

// These bound what a process can make us read and send.
const (
	maxVariables     = 4096
	maxVariableBytes = 16 << 10
	maxAttributes    = 64
)

// isWanted reports whether a "NAME=value" is one of the two, or holds options of the runtime that can stand for them.
func (p *process) isWanted(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name+"=" == nameVariable || name+"=" == attributesVariable || slices.Contains(p.Runtime.Variables, name)
}

// givenResource returns the resource attributes that the process sets for itself.
func (p *process) givenResource(args []string) attribute.Set {
	variables := p.variables(args)
	if p.Runtime.Settings == nil {
		return resourceIn(variables)
	}
	byName := make(map[string]string)
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		byName[name] = value
	}
	return resourceIn(append(variables, p.Runtime.Settings(args, byName)...))
}

// variables returns those that are wanted, as far as the process has them.
func (p *process) variables(args []string) []string {
	proc, err := p.host.files.Proc(p.thread)
	if err != nil {
		return nil
	}
	all, _ := proc.Environ()
	// A server that sets its title, as Puma and gunicorn do, writes over the environment that the kernel shows.
	if hasTitle := strings.Contains(args[0], " ") || len(all) == 0 || !strings.Contains(all[0], "="); hasTitle {
		if moved := p.movedVariables(); moved != nil {
			return moved
		}
	}
	return slices.DeleteFunc(all, func(variable string) bool { return !p.isWanted(variable) })
}

var libc = regexp.MustCompile(`^(libc[.-]|ld-musl-)`)

// movedVariables finds the variables in the process's memory, through the C library's pointer to its environment.
// A program that uses that pointer itself has the copy that counts.
func (p *process) movedVariables() (found []string) {
	for _, file := range []mappings.Mapping{p.ExecutableFile(), p.File(libc.MatchString)} {
		err := p.WithMemory(func(m *peek.Memory) {
			pointers := m.Uint64(m.Library(file.Base).Symbol("environ"))
			for i := range uint64(maxVariables) {
				address := m.Uint64(pointers + 8*i)
				if address == 0 {
					break
				}
				if p.isWanted(m.Name(address)) {
					found = append(found, m.Text(address, maxVariableBytes))
				}
			}
		})
		if err == nil {
			return found
		}
		found = nil
	}
	return nil
}

// resourceIn reads the two variables as an SDK would, but silently skips a malformed attribute: it is not ours.
func resourceIn(variables []string) attribute.Set {
	var attrs, name []attribute.KeyValue
	for _, variable := range variables {
		if value, ok := strings.CutPrefix(variable, nameVariable); ok && strings.TrimSpace(value) != "" {
			name = []attribute.KeyValue{schema.ServiceName.String(text.Name(strings.TrimSpace(value)))}
		} else if list, ok := strings.CutPrefix(variable, attributesVariable); ok {
			attrs = parseAttributes(list)
		}
	}
	return attribute.NewSet(append(attrs, name...)...) // the last value of a key counts
}

func parseAttributes(list string) (attrs []attribute.KeyValue) {
	for pair := range strings.SplitSeq(list, ",") {
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if decoded, err := url.PathUnescape(value); err == nil {
			value = decoded
		}
		if key != "" && value != "" && len(attrs) < maxAttributes {
			attrs = append(attrs, attribute.String(text.Name(key), text.Name(value)))
		}
	}
	return attrs
}
