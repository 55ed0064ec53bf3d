package process

import (
	"fmt"
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/source/process/peek"
)

// plainVersion matches what is sent as a version. The text comes from the process, and could be anything.
var plainVersion = regexp.MustCompile(`^\d[\w.+-]{0,39}$`)

// readVersion returns the runtime's own word for its version, or else the one in the path of its files, or "".
func (p *process) readVersion() string {
	r := p.runtime
	if r.version != nil {
		if version := r.version(p); plainVersion.MatchString(version) {
			return version
		}
	}
	if r.versionInPath != nil {
		for _, m := range p.mappings {
			if match := r.versionInPath.FindStringSubmatch(m.Path); match != nil {
				return plainVersion.FindString(match[1])
			}
		}
	}
	return ""
}

// exported returns a function that reads a version from the runtime's exported variables.
func exported(read func(*peek.Memory, peek.Library) string) func(*process) string {
	return func(p *process) (version string) {
		if err := peek.WithMemory(p.folder(), func(m *peek.Memory) { version = read(m, p.runtimeLibrary(m)) }); err != nil {
			return ""
		}
		return version
	}
}

// cpythonVersion reads Py_Version, which is there from 3.11 and has the layout of sys.hexversion.
func cpythonVersion(m *peek.Memory, l peek.Library) string {
	hex := m.Uint64(l.Symbol("Py_Version"))
	version := fmt.Sprintf("%d.%d.%d", hex>>24, hex>>16&0xff, hex>>8&0xff)
	if level, isEarly := map[uint64]string{0xa: "a", 0xb: "b", 0xc: "rc"}[hex>>4&0xf]; isEarly {
		version += fmt.Sprint(level, hex&0xf)
	}
	return version
}

func rubyVersion(m *peek.Memory, l peek.Library) string { return m.Name(l.Symbol("ruby_version")) }

// nodeMetadata is the symbol of node::per_process::metadata.
const nodeMetadata = "_ZN4node11per_process8metadataE"

// nodeVersion reads process.versions.node, which is the first member there. A std::string begins with its address.
func nodeVersion(m *peek.Memory, l peek.Library) string {
	return m.Name(m.Uint64(l.Symbol(nodeMetadata)))
}

func jvmVersion(p *process) string { return p.insight.(*jvm).counters.Version }
