package tail

import (
	"bytes"
	"encoding/binary"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// notices tells which paths in some folders have changed. The zero value is switched off.
//
// It only saves time: whatever it misses, as on a network file system or past the system's limits, the listing finds.
// It uses inotify directly, since that can be read within a poll, where fsnotify would need a goroutine and a queue.
type notices struct {
	tried   bool
	fd      int
	folders map[int32]string // by watch descriptor; nil while it is switched off
}

// start switches notices on, and reports whether this call did.
func (n *notices) start() bool {
	if n.tried {
		return false
	}
	n.tried = true
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return false
	}
	n.fd, n.folders = fd, make(map[int32]string)
	return true
}

func (n *notices) watch(folder string) {
	if n.folders == nil {
		return
	}
	if watch, err := unix.InotifyAddWatch(n.fd, folder, unix.IN_CREATE|unix.IN_MODIFY|unix.IN_MOVED_TO); err == nil {
		n.folders[int32(watch)] = folder
	}
}

// read returns each path that has changed, and whether the system has kept up with all changes.
func (n *notices) read() (paths []string, complete bool) {
	if n.folders == nil {
		return nil, true
	}
	const maxReads = 256 // as many as empty the system's queue once
	complete = true
	seen := make(map[string]bool)
	var buf [4096]byte
	for range maxReads {
		size, err := unix.Read(n.fd, buf[:])
		if err != nil {
			break
		}
		for events := buf[:size]; len(events) > 0; {
			var event unix.InotifyEvent
			_, _ = binary.Decode(events, binary.NativeEndian, &event) // the kernel writes whole events
			end := unix.SizeofInotifyEvent + int(event.Len)
			name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
			events = events[end:]
			path := filepath.Join(n.folders[event.Wd], string(name))
			switch {
			case event.Mask&unix.IN_Q_OVERFLOW != 0:
				complete = false
			case event.Mask&unix.IN_IGNORED != 0:
				delete(n.folders, event.Wd)
			case len(name) > 0 && !seen[path]:
				seen[path] = true
				paths = append(paths, path)
			}
		}
	}
	return paths, complete
}

func (n *notices) close() {
	if n.folders != nil {
		unix.Close(n.fd)
		n.folders = nil
	}
}
