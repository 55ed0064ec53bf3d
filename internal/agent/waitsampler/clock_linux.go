package waitsampler

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// threadTime returns the CPU time of the calling thread.
func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // Every kernel has that clock.
	return time.Duration(t.Nano())
}

// queuedTime returns how long the calling thread has waited for a CPU, or 0 if the kernel does not count that.
func queuedTime() (queued time.Duration) {
	var running time.Duration
	stats, _ := os.ReadFile("/proc/thread-self/schedstat")
	_, _ = fmt.Sscan(string(stats), &running, &queued)
	return queued
}

// wakeOnTime makes the calling thread's wakeups independent of the sampled threads, as far as it can unprivileged.
// By default, the kernel coalesces its timer with theirs, or lets the running thread continue until it sleeps.
// Either way, the samples would be biased toward the moments at which the lock changes hands.
func wakeOnTime() {
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	// From Linux 6.12, a thread with a shorter time slice preempts others as it wakes. Its share of CPU stays the same.
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

// sleep blocks the thread itself. To wake a locked goroutine from a timer, Go would first wake another thread.
func sleep(d time.Duration) {
	left := unix.NsecToTimespec(int64(d))
	for errors.Is(unix.Nanosleep(&left, &left), unix.EINTR) {
	}
}
