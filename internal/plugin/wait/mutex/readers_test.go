package mutex

import (
	"sync"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestReadersAloneReturnToTheFastPathAfterAConvoy(t *testing.T) {
	for age, want := range map[time.Duration]bool{-time.Hour: true, 2 * convoyTime: false} {
		var (
			tracker Tracker
			readers Readers
			rw      sync.RWMutex
		)
		readers.convoy.Store(int64(wait.Now() - age))
		for range 10_000 {
			tracker.AcquireShared(NoContext, Lock{Inner: &rw, Readers: &readers}, &rw)
			rw.RUnlock()
		}
		fixture.Equal(t, "readers take the slow path after "+age.String(), readers.MustTry(), want)
	}
}
