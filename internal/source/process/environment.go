package process

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/source/process/peek"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// These two are all that is taken from another process's environment, since the rest holds secrets.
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

func isOurs(variable string) bool {
	return strings.HasPrefix(variable, nameVariable) || strings.HasPrefix(variable, attributesVariable)
}

// variables returns the two variables, as far as the process has them.
func (p *process) variables(args []string) []string {
	proc, err := p.host.files.Proc(p.pid)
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
	return slices.DeleteFunc(all, func(variable string) bool { return !isOurs(variable) })
}

var libc = regexp.MustCompile(`^(libc[.-]|ld-musl-)`)

// movedVariables finds the variables in the process's memory, through the C library's pointer to its environment.
// A program that uses that pointer itself has the copy that counts.
func (p *process) movedVariables() (found []string) {
	for _, isWanted := range []func(string) bool{isNamed(p.executable), libc.MatchString} {
		err := peek.WithMemory(p.folder(), func(m *peek.Memory) {
			pointers := m.Uint64(library(m, p.mappings, isWanted).Symbol("environ"))
			for i := range uint64(maxVariables) {
				address := m.Uint64(pointers + 8*i)
				if address == 0 {
					break
				}
				if isOurs(m.Name(address)) {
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

// resourceIn reads the two variables as an SDK would, but passes over a malformed attribute in silence: it is not ours.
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
