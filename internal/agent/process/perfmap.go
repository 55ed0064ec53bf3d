package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
)

const (
	// perfChunk is how much of a map is in memory at once. A longer line is malformed.
	perfChunk = 1 << 20
	// perfBudget is how long one sample reads all maps together, so that they cannot hold up the other metrics.
	// After that each gets one read of perfShare bytes, and the rest waits for the next sample.
	perfBudget = time.Second
	perfShare  = 64 << 10
)

// A perfMap follows the file in which a process lists its code.
// The process owns that file, so it is opened through [peek].
type perfMap struct {
	owner  *process
	losses *metrics.Losses
	path   string // inside the process's root
	// hostRoot, if not empty, has the same /tmp as the process.
	// The map can still be opened there once the process has ended.
	hostRoot string

	file      *os.File    // nil until there is one
	info      fs.FileInfo // of that, when it was last read
	offset    int64       // of the first line that has not been read
	ends      uint32      // a sum of the first and the last bytes before that
	hasFailed bool

	sizes          metrics.Histogram
	began          time.Time // when sizes was last empty
	hasTrampolines bool
}

func newPerfMap(p *process, losses *metrics.Losses) *perfMap {
	m := &perfMap{owner: p, losses: losses, path: fmt.Sprintf("/tmp/perf-%d.map", p.host.ownPID(p.pid))}
	theirs, theirErr := os.Lstat(p.dir() + "/root/tmp")
	hosts, hostErr := os.Lstat(p.host.root + "/tmp")
	if theirErr == nil && hostErr == nil && os.SameFile(theirs, hosts) {
		m.hostRoot = p.host.root
	}
	return m
}

// followPerfMap reads what the process has added to its perf map, if it writes one.
func (p *process) followPerfMap(losses *metrics.Losses, deadline time.Time) {
	if p.perf == nil {
		p.perf = newPerfMap(p, losses)
	}
	p.perf.follow(p.Dir+"/root", deadline)
	p.HasTrampolines = p.perf.hasTrampolines
}

// finish reads the rest of the map of a process that has ended. It does nothing for nil.
func (m *perfMap) finish(deadline time.Time) {
	if m != nil {
		m.follow(m.hostRoot, deadline)
		m.close()
	}
}

func (m *perfMap) close() {
	if m != nil && m.file != nil {
		m.file.Close()
	}
}

// follow reads what is new. The root is empty if the map can no longer be opened.
func (m *perfMap) follow(root string, deadline time.Time) {
	if canOpen := root != "" && m.file == nil; canOpen || !m.owner.hasEnded {
		m.open(root)
	}
	if m.file == nil {
		return
	}
	if err := m.read(deadline); err != nil {
		m.fail("unreadable", fmt.Errorf("the perf map of process %d: %w", m.owner.pid, err))
	}
}

// open takes the file that now has the map's name, unless that is open already.
// A process can get another /tmp at any time.
func (m *perfMap) open(root string) {
	p := m.owner
	info, err := os.Lstat(root + m.path)
	if err != nil || m.file != nil && os.SameFile(info, m.info) {
		return
	}
	if info.ModTime().Before(p.host.started(p.identity)) { // A map outlives its process, and the pid is used again.
		return
	}
	file, err := peek.Open(root, m.path)
	if err != nil {
		return
	}
	if m.file != nil {
		m.file.Close()
		m.restart()
	} else { // A monitor that restarts counts the same entries again, and so must continue the same series.
		m.began = p.host.seriesStart(p.identity)
	}
	m.file, m.info = file, info
}

func (m *perfMap) restart() {
	m.offset, m.ends = 0, 0
	m.sizes, m.began = metrics.Histogram{}, time.Now()
}

// read counts the whole lines that are new, and the rest too once the process has ended.
func (m *perfMap) read(deadline time.Time) error {
	info, err := m.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == m.offset && info.ModTime().Equal(m.info.ModTime()) {
		return nil
	}
	m.info = info
	// The JVM writes its whole map again each time that it is asked.
	if info.Size() < m.offset || tail.SumEnds(m.file, m.offset) != m.ends {
		m.restart()
	}
	defer func() { m.ends = tail.SumEnds(m.file, m.offset) }()
	buffer := make([]byte, min(info.Size()-m.offset, perfChunk))
	for isLate := false; m.offset < info.Size() && !isLate; {
		if isLate = time.Now().After(deadline); isLate {
			buffer = buffer[:min(len(buffer), perfShare)]
		}
		n, err := m.file.ReadAt(buffer, m.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		whole := bytes.LastIndexByte(buffer[:n], '\n') + 1
		isLastLine := m.owner.hasEnded && m.offset+int64(n) == info.Size()
		mustTake := isLastLine || n == perfChunk
		if whole == 0 && mustTake {
			whole = n
		}
		if whole == 0 {
			break
		}
		m.count(buffer[:whole])
		m.offset += int64(whole)
	}
	if m.owner.hasEnded && m.offset < info.Size() {
		return errors.New("the process has ended, and the rest of its map was too long to read in time")
	}
	return nil
}

func (m *perfMap) count(chunk []byte) {
	in := lines.NewReader(bytes.NewReader(chunk))
	defer in.Release()
	r, trampoline := perfmap.NewReader(in), m.owner.Runtime.Trampoline
	for {
		switch entry, err := r.Next(); {
		case errors.Is(err, perfmap.ErrMalformed):
			m.fail("malformed", fmt.Errorf("%s has malformed lines, which are skipped", m.path))
		case err != nil:
			return
		case trampoline != "" && strings.HasPrefix(entry.Name, trampoline):
			m.hasTrampolines = true
		case files.IsCompiledCode(&entry):
			m.sizes.Record(entry.Size)
		}
	}
}

// fail counts an error, and logs it if it is the map's first.
func (m *perfMap) fail(cause string, err error) {
	if m.hasFailed {
		err = nil
	}
	m.hasFailed = true
	m.losses.Error("perfmap", cause, err)
}
