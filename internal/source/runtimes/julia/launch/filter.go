package launch

import (
	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

// withoutProbe is a sink that leaves out what was compiled for the probe.
type withoutProbe struct{ files.Sink }

func (s withoutProbe) Open(in *files.Input) files.Items {
	return &programsOwn{Items: s.Sink.Open(in)}
}

type programsOwn struct {
	files.Items
	inProbe bool
}

func (p *programsOwn) Take(item any) {
	var signature string
	if statement, ok := item.(*juliatrace.Statement); ok {
		signature = statement.Signature
	}
	switch {
	case signature == "Tuple{typeof(OtelstatsProbe.opens)}":
		p.inProbe = true
	case signature == "Tuple{typeof(OtelstatsProbe.closes)}":
		p.inProbe = false
	case !p.inProbe:
		p.Items.Take(item)
	}
}
