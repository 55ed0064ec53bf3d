package files

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"path/filepath"
	"strings"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
)

// A forkDetector finds dumps with equal JIT values. A child inherits its parent's
// counts, and nothing else distinguishes its dump from that of an independent process.
type forkDetector struct {
	mu    sync.Mutex
	seed  maphash.Seed
	names map[uint64]string
}

// duplicateOf returns the name of a recent dump with the same JIT values as d, or "".
func (f *forkDetector) duplicateOf(name string, d *pystats.Stats) string {
	const maxRemembered = 1 << 14
	sizes := d.Histograms[pystats.TraceSize]
	if d.Counters[pystats.Total] == 0 || sizes == nil {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.names == nil || len(f.names) >= maxRemembered {
		f.seed, f.names = maphash.MakeSeed(), make(map[uint64]string)
	}
	key := maphash.Comparable(f.seed, struct {
		code, data int64
		sizes      pystats.Histogram
	}{d.Counters[pystats.Code], d.Counters[pystats.Data], *sizes})
	earlier, ok := f.names[key]
	if !ok {
		f.names[key] = name
	}
	if earlier == name {
		return "an earlier dump in it"
	}
	return earlier
}

// isTwoArgumentCall reports whether a line that no format claims
// is Julia's precompile(f, (types...)), as written by hand.
func isTwoArgumentCall(line []byte) bool {
	line = bytes.TrimLeft(line, " \t")
	return bytes.HasPrefix(line, []byte("precompile(")) && bytes.Contains(line, []byte(","))
}

var errDockerLog = errors.New(`this is Docker's own log file, with each line inside JSON; ` +
	`pass the output of "docker logs" instead`)

// isDockerRecord reports whether a line is one that Docker has wrapped, with its quotes and newline escaped.
func isDockerRecord(line []byte) bool {
	return bytes.HasPrefix(line, []byte(`{"log":"`)) && bytes.Contains(line, []byte(`","stream":"`))
}

// partialRecord matches the start of a line that a container runtime has split, at 16 KiB.
var partialRecord = lines.Pattern{Expr: `^\S+ std(out|err) P `}

// explain adds a likely cause to the error for a bad item whose line began as given.
func explain(err error, lineStart []byte) error {
	if partialRecord.Regexp().Match(lineStart) {
		return fmt.Errorf(`%w; the container runtime has split this line, `+
			`so pass the output of "kubectl logs" or "crictl logs", which joins it`, err)
	}
	return err
}

// isDumpName reports whether CPython wrote a file, whatever it holds so far. It names them by 40 hex digits.
func isDumpName(path string) bool {
	digits, isText := strings.CutSuffix(filepath.Base(path), ".txt")
	return isText && len(digits) == 40 && strings.Trim(digits, "0123456789abcdef") == ""
}
