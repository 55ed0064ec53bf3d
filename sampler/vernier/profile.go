// Package vernier reads the profiles of Vernier, a sampling profiler for Ruby, in their default
// format: the JSON of the Firefox Profiler. To export one, pass its path to otelstats.WithFiles.
package vernier

import "time"

// A Profile is what one Vernier run recorded.
type Profile struct {
	PID   int
	Start time.Time
	// Retained reports whether the profile lists surviving objects instead of samples in time.
	Retained bool
	// Threads are identified by position: their names can repeat.
	Threads []Thread
	// GCPauses are those of the whole process, each once and in order.
	GCPauses []Interval
	// GCRuns is the number of collections that started.
	GCRuns int
}

// A Thread is one Ruby thread.
type Thread struct {
	Name string
	// Life runs from the thread's start to its end or, if it outlived the profile, its last event.
	Life Interval
	// Stalls are the times at which it was ready to run but lacked the GVL, in order.
	Stalls []Interval
	// Running, Idle and Stalled count the profiler's ticks by the thread's state.
	// Ticks are lost under load and their interval is not stored, so they do not measure time.
	Running, Idle, Stalled int64
	// Samples gives the ticks by site or, in a retained profile, the bytes of the surviving objects.
	Samples []Site
	// Allocations gives allocation samples by site. Each stands for allocation_interval objects,
	// a number that the file does not hold.
	Allocations []Site
}

// An Interval is a period of time.
type Interval struct {
	Start    time.Time
	Duration time.Duration
}

// A Site sums the samples whose innermost application frame is at one source location. That frame is the first
// outside gems and the standard library. A stack without one has its innermost Ruby frame, or else its leaf.
// Lists of sites are sorted by weight, heaviest first.
type Site struct {
	Function string
	File     string
	Line     int
	// Rows is the number of samples as stored. In a retained profile, that is the number of objects.
	Rows int64
	// Weight is in ticks, bytes or allocation samples.
	Weight int64
}
