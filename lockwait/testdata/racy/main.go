// Command racy writes under a read lock, which the race detector must find although the writes never overlap.
package main

import (
	"context"
	"time"

	"github.com/otelstatsgo/otelstats-go/lockwait"
)

var (
	mu    lockwait.RWMutex
	count int
)

func bump() {
	mu.RLockTraced(context.Background())
	defer mu.RUnlock()
	count++
}

func main() {
	go bump()
	time.Sleep(100 * time.Millisecond)
	bump()
	time.Sleep(100 * time.Millisecond)
}
