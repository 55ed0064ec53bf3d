package process

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/process/peek"
	"github.com/otelstatsgo/otelstats-go/internal/source/tail"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
)

const (
	// perfChunk is how much of a map is in memory at once. A longer line is no entry.
	perfChunk = 1 << 20
	// perfBudget is how long one sample reads a map, so that no process can hold up the others. The rest waits for the next.
	perfBudget = time.Second
)

// A perfMap follows the file in which a process lists its code. The process owns that file, so it is opened through [peek].
type perfMap struct {
	path string // inside the process's root
	// hostRoot, if not empty, has the same /tmp as the process. The map can still be opened there once the process has ended.
	hostRoot string

	file    *os.File    // nil until there is one
	info    fs.FileInfo // of that, when it was last read
	offset  int64       // of the first line that has not been read
	ends    uint32      // a sum of the first and the last bytes before that
	toldBad bool

	sizes          collect.Histogram
	began          time.Time // when sizes was last empty
	hasTrampolines bool      // it has shown CPython's
}

func newPerfMap(p *process) *perfMap {
	m := &perfMap{path: fmt.Sprintf("/tmp/perf-%d.map", p.host.ownPID(p.pid))}
	theirs, theirErr := os.Lstat(p.folder() + "/root/tmp")
	hosts, hostErr := os.Lstat(p.host.root + "/tmp")
	if theirErr == nil && hostErr == nil && os.SameFile(theirs, hosts) {
		m.hostRoot = p.host.root
	}
	return m
}

// followPerfMap reads what the process has added to its perf map, if it writes one.
func (p *process) followPerfMap(losses *collect.Ledger) {
	if p.perf == nil {
		p.perf = newPerfMap(p)
	}
	m := p.perf
	if !p.ended {
		m.open(p.folder()+"/root", p)
	} else if m.file == nil && m.hostRoot != "" {
		m.open(m.hostRoot, p)
	}
	if m.file == nil {
		return
	}
	if err := m.read(p.ended, losses); err != nil {
		losses.Error("perfmap", "unreadable", m.once(fmt.Errorf("the perf map of %v: %w", p, err)))
	}
	if m.hasTrampolines && p.runtime == cpython {
		p.bytes, p.peak = 0, 0
	}
	if p.ended {
		m.file.Close()
	}
}

// open takes the file that now has the map's name, unless that is open already. A process can get another /tmp at any time.
func (m *perfMap) open(root string, p *process) {
	info, err := os.Lstat(root + m.path)
	if err != nil || m.file != nil && os.SameFile(info, m.info) {
		return
	}
	started := p.host.started(p.identity)
	if info.ModTime().Before(started) { // A map outlives its process, and the pid is used again.
		return
	}
	file, err := peek.Open(root, m.path)
	if err != nil {
		return
	}
	if m.file != nil {
		m.file.Close()
		m.restart()
	} else { // A watcher that restarts counts the same entries again, and so must continue the same series.
		m.began = cmp.Or(started, time.Now())
	}
	m.file, m.info = file, info
}

func (m *perfMap) restart() {
	m.offset, m.ends = 0, 0
	m.sizes, m.began = collect.Histogram{}, time.Now()
}

// read counts the whole lines that are new, and at the end the rest too.
func (m *perfMap) read(final bool, losses *collect.Ledger) error {
	info, err := m.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == m.offset && info.ModTime().Equal(m.info.ModTime()) {
		return nil
	}
	m.info = info
	if info.Size() < m.offset || tail.SumEnds(m.file, m.offset) != m.ends { // The JVM writes its whole map again each time that it is asked.
		m.restart()
	}
	defer func() { m.ends = tail.SumEnds(m.file, m.offset) }()
	buffer := make([]byte, min(info.Size()-m.offset, perfChunk))
	for began := time.Now(); m.offset < info.Size() && time.Since(began) < perfBudget; {
		n, err := m.file.ReadAt(buffer, m.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		whole := bytes.LastIndexByte(buffer[:n], '\n') + 1
		if whole == 0 && (final || n == perfChunk) {
			whole = n
		}
		if whole == 0 {
			break
		}
		m.count(buffer[:whole], losses)
		m.offset += int64(whole)
	}
	return nil
}

func (m *perfMap) count(lines []byte, losses *collect.Ledger) {
	// A blank line comes first, so that no bytes of the process's choice can pass for the start of a gzip file.
	r := perfmap.NewReader(io.MultiReader(strings.NewReader("\n"), bytes.NewReader(lines)))
	for {
		switch entry, err := r.Next(); {
		case errors.Is(err, perfmap.ErrMalformed):
			losses.Error("perfmap", "malformed", m.once(fmt.Errorf("%s has lines that are no entries, which are left out", m.path)))
		case err != nil:
			return
		case strings.HasPrefix(entry.Name, "py::"):
			m.hasTrampolines = true
		case files.IsCompiledCode(&entry):
			m.sizes.Record(entry.Size)
		}
	}
}

// once returns err for the map's first problem, and nil for the others, which are only counted.
func (m *perfMap) once(err error) error {
	if m.toldBad {
		return nil
	}
	m.toldBad = true
	return err
}
