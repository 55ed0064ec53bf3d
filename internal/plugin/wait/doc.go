// Package wait measures the waits of this process's goroutines, and attributes each to a holder.
//
// An adapter handles one kind of resource that goroutines wait for. It keeps a [Record] for each wait in progress, and
// reports contended holds with [Engine.AddHold]. Finished waits and sampled holds are buffered in rows, one for each
// processor. The [Engine] drains the rows on its own goroutine, attributes the waits to the holds, and passes the
// result to its sinks. It also scans the records for gauges and stuck locks.
//
// Everything but the engine runs on the program's goroutines, inside sync.Mutex or under the program's lock. So:
//
//   - It takes no sync lock, since waiting for one would reenter the instrumentation. It uses package park instead.
//   - Under a park.Lock it resolves no symbol, calls no sink, and does no unbounded work.
//   - It imports only the standard library, since an instrumented build links it into programs with no dependencies.
//
// All times are readings of [Engine.Now].
package wait
