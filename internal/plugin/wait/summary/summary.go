// Package summary sends a program's waits to the "otelstats run" command that has started it.
//
// The command listens on a Unix socket in a directory that only its user can access, and puts the path in
// [SocketVariable]. Each process connects once, and sends a [Message], as JSON, when something has changed.
// It never reads from the connection, and does not wait for the command except briefly at exit.
package summary

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// SocketVariable is the environment variable that has the socket's path.
const SocketVariable = "OTELSTATS_RUN_SOCKET"

// A Message is what one process reports at one time.
type Message struct {
	Instrumented bool
	// HasMeters is true if the process exports its lock metrics itself.
	HasMeters bool
	// IsFinal is true if measurement has ended. Another message follows only if it starts again.
	IsFinal bool

	// Locks has the waits that have ended since the previous message.
	Locks []*Lock
	// Endpoints has the sampled requests that have ended since then.
	Endpoints Endpoints
	// InProgress is nil if it has not changed since the previous message.
	InProgress *InProgress
}

// InProgress describes the waits in progress. It is valid until the next one, except that the waits grow older.
type InProgress struct {
	Queues  []Queue
	Lasting []Lasting
	// Omitted counts the groups of waiters that did not fit into Lasting.
	Omitted int
}

// A Queue describes the waits in progress for one lock.
type Queue struct {
	wait.Lock
	wait.Queue
}

// A Lasting is a lock with a long wait in progress.
type Lasting struct {
	wait.Lock
	Waiters, Holders []Group
}

// A Group is the goroutines that wait at one stack, or that hold what they acquired at one.
type Group struct {
	Count int
	// Stack has a few frames around the caller.
	Stack    []callsite.Site
	Request  string // of one of them
	Mode     wait.Mode
	Waited   time.Duration // by the first of them
	IsLeaked bool
}
