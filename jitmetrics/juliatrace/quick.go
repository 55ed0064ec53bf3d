package juliatrace

import (
	"bytes"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
)

// quick reads the next line if it is a plain statement in stock Julia's layout, as nearly all are.
// Otherwise it consumes nothing, and reports false.
func (r *Reader) quick(s *Statement) bool {
	data := r.in.Buffered()
	raw := data[:bytes.IndexByte(data, '\n')+1]
	line := lines.Trim(raw)
	if r.column > 0 || r.owed || !hasSuffix(line, "})") {
		return false
	}
	var d time.Duration
	timed := hasPrefix(line, "#=")
	if timed {
		var ok bool
		if d, line, ok = cutMilliseconds(line[len("#="):]); !ok || !hasPrefix(line, " ms =# ") {
			return false
		}
		line = line[len(" ms =# "):]
	}
	if !hasPrefix(line, lines.StatementStart) {
		return false
	}
	sc := scanner{depth: 2}
	if end, result := sc.scan(line, len(lines.StatementStart)); result != closed || end != len(line)-1 || sc.symbolDepth > 0 {
		return false
	}
	s.Signature, s.Line = r.keep(line[len(call):len(line)-1]), r.in.Line()
	s.Duration, s.Timed, s.HasRecompile = d, timed, timed
	r.in.Skip(raw)
	return true
}

// keep returns text as a string. Neighbouring signatures share one small allocation.
func (r *Reader) keep(text []byte) string {
	const blockSize = 4 << 10
	if r.block.Cap()-r.block.Len() < len(text) {
		r.block.Reset()
		r.block.Grow(max(blockSize, len(text)))
	}
	r.block.Write(text)
	return r.block.String()[r.block.Len()-len(text):]
}
