// Package locks follows the contention of this process's locks: who waits, who holds, and who is to blame.
//
// It serves two kinds of lock. A lockwait type embeds a [Watch], which sees each acquisition. A sync lock in a
// hooked build calls the hook, which sees only goroutines that park and unlocks that find some. Both keep their
// state in one table, keyed by the lock's address, for only as long as someone waits.
//
// Nearly all of this runs in the program's goroutines, inside sync.Mutex or under the program's lock. That code
// takes no sync lock, since waiting for one would call the hook again, and so it calls no SDK code either.
// It leaves finished waits in a backlog. The [Monitor] hands those to the plugin, on a goroutine of its own.
//
// All times are readings of [emit.Now].
package locks
