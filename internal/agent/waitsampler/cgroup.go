package waitsampler

import (
	"bytes"
	"io"
	"os"
	"path"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// isFrozen reports whether the process whose directory in /proc is dir is in a frozen cgroup, as after "docker pause".
// It searches the root that has that /proc, and the process's own root: from one container, another's cgroup cannot
// be reached by its path, but is the root of the cgroup file system that the other container has mounted.
func isFrozen(dir string) bool {
	memberships, _ := os.ReadFile(dir + "/cgroup") // A process that has ended is in no cgroup.
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		var mounts []string
		var file, frozen string
		switch controllers := fields[1]; controllers {
		case "": // version 2, alone or beside version 1
			mounts, file, frozen = []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}, "cgroup.events", "frozen 1"
		case "freezer":
			mounts, file, frozen = []string{"/sys/fs/cgroup/freezer"}, "freezer.state", "FROZEN"
		}
		for _, mount := range mounts {
			if fileHas(path.Join(dir, "../.."), path.Join(mount, fields[2], file), frozen) ||
				fileHas(dir+"/root", path.Join(mount, file), frozen) {
				return true
			}
		}
	}
	return false
}

// fileHas reports whether a short file below a root contains some text.
func fileHas(root, name, text string) bool {
	f, err := peek.Open(root, name)
	if err != nil {
		return false
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 256)) // An unreadable file does not contain the text.
	return bytes.Contains(data, []byte(text))
}
