// This program has no OpenTelemetry. It waits once for one lock and for ever for another. Its argument selects its exit.
package main

import (
	"os"
	"sync"
	"time"
)

type cache struct{ mu sync.Mutex }

func (c *cache) refresh(held chan<- struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(held)
	time.Sleep(300 * time.Millisecond)
}

func (c *cache) get() {
	c.mu.Lock()
	defer c.mu.Unlock()
}

var forgotten sync.Mutex

func main() {
	forgotten.Lock()
	go func() { forgotten.Lock() }()
	c, held := new(cache), make(chan struct{})
	go c.refresh(held)
	<-held
	c.get()

	self, _ := os.FindProcess(os.Getpid())
	switch os.Args[len(os.Args)-1] {
	case "exit":
		os.Exit(3)
	case "deadlock":
		forgotten.Lock()
	case "interrupt":
		time.Sleep(time.Second)
		_ = self.Signal(os.Interrupt)
		time.Sleep(time.Minute)
	case "kill":
		time.Sleep(time.Second)
		_ = self.Kill()
	}
}
