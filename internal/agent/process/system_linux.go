package process

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// MarkExporting marks this process as one that exports the metrics of its descendants, so that discovery skips
// them. The mark is an empty mapping, which an agent can see from outside a container and no program inherits.
func MarkExporting() error {
	file, err := unix.MemfdCreate(exportMark, unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	defer unix.Close(file)
	_, err = unix.Mmap(file, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return os.NewSyscallError("mmap", err)
}

// listPIDs returns the inode of each process's directory, which changes when another process gets its pid.
// Package os would make a system call for each to learn that.
func listPIDs(proc string) (map[int]uint64, error) {
	const lengthAt, nameAt = 16, 19 // in struct linux_dirent64, which begins with the inode
	dir, err := os.Open(proc)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	inodes, buffer := make(map[int]uint64), make([]byte, 32<<10)
	for {
		n, err := syscall.ReadDirent(int(dir.Fd()), buffer)
		if n <= 0 {
			return inodes, err
		}
		for entry := buffer[:n]; len(entry) > 0; entry = entry[binary.NativeEndian.Uint16(entry[lengthAt:]):] {
			name, _, _ := bytes.Cut(entry[nameAt:], []byte{0})
			if pid, err := strconv.Atoi(string(name)); err == nil {
				inodes[pid] = binary.NativeEndian.Uint64(entry)
			}
		}
	}
}
