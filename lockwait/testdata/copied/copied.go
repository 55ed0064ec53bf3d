// Package copied is what go vet must reject.
package copied

import "github.com/otelstatsgo/otelstats-go/lockwait"

func mutex(lockwait.Mutex) {}

func rwMutex(lockwait.RWMutex) {}
