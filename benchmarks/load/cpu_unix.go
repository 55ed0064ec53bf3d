//go:build unix

package load

import (
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	fixture.Check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
