//go:build unix

package files

import "syscall"

// A fileID is the same for all names of one file.
type fileID struct{ device, inode uint64 }

func (f file) id() fileID {
	stat := f.info.Sys().(*syscall.Stat_t)
	return fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // the type differs by platform
}
