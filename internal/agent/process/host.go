package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
)

// tick is the unit of a process's start. USER_HZ is 100 on every architecture that Go supports.
const tick = 10 * time.Millisecond

// A Host is a machine's processes, as its /proc shows them.
type Host struct {
	// Name is empty if it is unknown. It can be replaced before the Host is used.
	Name string

	root, proc string
	files      procfs.FS
	boot       string    // the boot ID; empty if unknown
	booted     time.Time // in whole seconds; zero if unknown
}

// NewHost returns the machine whose file system is mounted at a root path. An empty one means this machine.
func NewHost(rootPath string) (*Host, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("monitoring processes reads /proc, so it works only on Linux, not on %s", runtime.GOOS)
	}
	h := &Host{root: filepath.Clean(cmp.Or(rootPath, "/"))}
	h.proc = filepath.Join(h.root, "proc")
	var err error
	if h.files, err = procfs.NewFS(h.proc); err != nil {
		return nil, fmt.Errorf("the root path must have the host's proc directory in it: %w", err)
	}
	h.boot = firstLine(filepath.Join(h.proc, "sys/kernel/random/boot_id"))
	if stat, err := h.files.Stat(); err == nil && stat.BootTime > 0 {
		h.booted = time.Unix(int64(stat.BootTime), 0)
	}
	if h.root == "/" {
		h.Name, _ = os.Hostname()
	} else { // The kernel would give the name of our own container.
		h.Name = firstLine(filepath.Join(h.root, "etc/hostname"))
	}
	return h, nil
}

// firstLine returns "" for a file that cannot be read.
func firstLine(path string) string {
	data, _ := os.ReadFile(path)
	line, _, _ := strings.Cut(string(data), "\n")
	return strings.TrimSpace(line)
}

func (h *Host) dir(pid int) string { return h.proc + "/" + strconv.Itoa(pid) }

// self returns the pid that this process has on the host, or zero if it is not among the host's.
func (h *Host) self() int {
	target, _ := os.Readlink(h.proc + "/self")
	pid, _ := strconv.Atoi(target)
	return pid
}

// Check reports why a process cannot be monitored, if it cannot.
func (h *Host) Check(pid int) error {
	s, err := h.status(pid)
	if err == nil && s.zombie {
		return fmt.Errorf("process %d has ended", pid)
	} else if err == nil {
		_, err = mappings.Of(h.dir(s.thread))
	}
	return explain(pid, err)
}

// errReplaced means that a process became another program while it was read.
var errReplaced = errors.New("it has called exec")

// isGone reports whether err means that the process, or the program that it ran, has ended.
func isGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) || errors.Is(err, errReplaced)
}

func explain(pid int, err error) error {
	switch {
	case err == nil:
		return nil
	case isGone(err):
		return fmt.Errorf("there is no process %d", pid)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to read process %d: "+
			"run otelstats as the same user, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH: %w", pid, err)
	}
	return fmt.Errorf("reading process %d: %w", pid, err)
}

// Executable returns the base name of the program that a process runs.
// A kernel thread has none, nor a process that is exiting.
func (h *Host) Executable(pid int) (string, error) {
	target, err := os.Readlink(h.dir(pid) + "/exe")
	if err != nil {
		return "", err
	}
	return filepath.Base(strings.TrimSuffix(target, " (deleted)")), nil
}

// commandLine returns a process's arguments, or none if they cannot be read.
func (h *Host) commandLine(pid int) []string {
	p, err := h.files.Proc(pid)
	if err != nil {
		return nil
	}
	args, _ := p.CmdLine()
	return args
}

// started returns about when a process began, never much later than it did, or else the zero time.
// The start time that procfs gives is good only to a second, which would let in the perf map of an earlier process.
func (h *Host) started(id identity) time.Time {
	now := time.Now()
	var uptime float64
	if _, err := fmt.Sscan(firstLine(h.proc+"/uptime"), &uptime); err != nil {
		return time.Time{}
	}
	return now.Add(time.Duration(id.start)*tick - time.Duration(uptime*float64(time.Second)) - 3*tick)
}

// seriesStart returns a time just before a process began, which every monitor computes alike.
// To a backend, a total with another start is another series, which it would count again.
func (h *Host) seriesStart(id identity) time.Time {
	if h.booted.IsZero() {
		return cmp.Or(h.started(id), time.Now())
	}
	return h.booted.Add(time.Duration(id.start) * tick)
}

func (h *Host) hasEnded(id identity) bool {
	now, err := h.status(id.pid)
	return err != nil || now.zombie || now.identity != id
}

// ownPID returns the pid by which a process knows itself, or failing that the one that we know it by.
func (h *Host) ownPID(pid int) int {
	p, err := h.files.Proc(pid)
	if err != nil {
		return pid
	}
	status, err := p.NewStatus()
	if err != nil || len(status.NSpids) == 0 {
		return pid
	}
	return int(status.NSpids[len(status.NSpids)-1])
}
