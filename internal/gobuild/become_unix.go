//go:build unix

package gobuild

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// become replaces this process by a program, which so gets its signals and decides its exit status.
func become(program string, args []string) error {
	path, err := exec.LookPath(program)
	if err != nil {
		return err
	}
	err = syscall.Exec(path, append([]string{program}, args...), os.Environ())
	return fmt.Errorf("running %s: %w", program, err)
}
