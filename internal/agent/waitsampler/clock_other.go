//go:build !linux

package waitsampler

import "time"

// No process can be monitored on this platform, so these only let the package compile.

func threadTime() time.Duration { return 0 }

func queuedTime() time.Duration { return 0 }

func wakeOnTime() {}

func sleep(d time.Duration) { time.Sleep(d) }
