package wait

import "time"

var epoch = time.Now()

// Now reads the monotonic clock alone, which takes half as long as [time.Now].
// Inside a testing/synctest bubble it reads the fake clock, and is negative.
func Now() time.Duration { return time.Since(epoch) }

// Now reads the engine's clock, or the default one if e is nil.
func (e *Engine) Now() time.Duration {
	if e != nil && e.config.Clock != nil {
		return e.config.Clock()
	}
	return Now()
}

// wallTime converts a reading of the clock. It reads the wall clock afresh, since that may have been stepped.
func (e *Engine) wallTime(t time.Duration) time.Time { return time.Now().Add(t - e.Now()) }

// InBubble reports whether the calling goroutine is inside a testing/synctest bubble.
// Nothing that outlives the bubble may be started there.
func InBubble() bool { return IsFake(Now()) }

// IsFake reports whether a reading of the clock was taken inside a testing/synctest bubble.
func IsFake(t time.Duration) bool { return t < 0 }

// age returns the time from start to now, or 0 if only one of them was read inside a bubble.
func age(start, now time.Duration) time.Duration {
	if IsFake(start) != IsFake(now) {
		return 0
	}
	return max(now-start, 0)
}
