// Package mutex reports the waits for two kinds of mutexes.
//
// In an instrumented build, a sync lock calls syncHook, from its slow paths only.
// A lockwait lock contains a [Tracker], which reports its waits in every build.
package mutex
