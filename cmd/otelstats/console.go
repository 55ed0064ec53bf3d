package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// A console writes the command's messages. It is safe for concurrent use, and no text from an input
// can move the cursor through it. A failure to write cannot be reported anywhere.
type console struct {
	mu      sync.Mutex
	w       io.Writer
	showing bool // a progress line
}

// print writes err, or each of the errors joined in it, on a line of its own.
func (c *console) print(err error) {
	switch joined, ok := err.(interface{ Unwrap() []error }); {
	case err == nil:
	case ok && strings.HasPrefix(err.Error()+"\n", joined.Unwrap()[0].Error()+"\n"):
		for _, err := range joined.Unwrap() {
			c.print(err)
		}
	case strings.HasPrefix(err.Error(), "unknown command"): // cobra's suggestions take several lines
		c.printf("%s", strings.Join(strings.Fields(err.Error()), " "))
	default:
		c.printf("%v", err)
	}
}

func (c *console) printf(format string, args ...any) {
	c.write("otelstats: "+text.Terminal(fmt.Sprintf(format, args...))+"\n", false)
}

func (c *console) write(s string, progress bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.showing {
		s = "\r\x1b[K" + s
	}
	c.showing = progress
	_, _ = io.WriteString(c.w, s)
}

// progress keeps a line of status on a terminal, once the work has taken a second, until stop is called.
func (c *console) progress(status func() string) (stop func()) {
	f, ok := c.w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return func() {}
	}
	quit := make(chan struct{})
	var done sync.WaitGroup
	done.Go(func() {
		for pause := time.Second; ; pause = 200 * time.Millisecond {
			select {
			case <-quit:
				c.write("", false)
				return
			case <-time.After(pause):
				line := "otelstats: " + status()
				if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
					line = text.Cut(line, width-1)
				}
				c.write(line, true)
			}
		}
	})
	return func() {
		close(quit)
		done.Wait()
	}
}
