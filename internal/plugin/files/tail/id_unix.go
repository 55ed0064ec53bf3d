//go:build unix

package tail

import (
	"os"
	"syscall"
)

// An ID is the same for all names of one file.
type ID struct{ device, inode uint64 }

// ID returns the file's identity.
func (e Entry) ID() ID {
	stat := e.Info.Sys().(*syscall.Stat_t)
	return ID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // the type differs by platform
}

// isDeleted reports whether an open file has no name left.
func isDeleted(handle *os.File) bool {
	info, err := handle.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0
}

// openFileBudget returns how many files may be kept open. Most of the limit is left to the program.
func openFileBudget() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return maxOpenWithoutItems
	}
	return int(min(limit.Cur/4, 8192))
}
