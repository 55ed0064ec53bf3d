//go:build !unix

package gobuild

import (
	"os"
	"os/exec"
	"os/signal"
)

// become runs a program in this process's place.
// An interrupt from the console reaches both, and is the program's to handle.
func become(program string, args []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	return inherit(exec.Command(program, args...)).Run()
}
