//go:build !unix

package load

import (
	"testing"
	"time"
)

func cpuTime(b *testing.B) time.Duration {
	b.Skip("measuring CPU time needs getrusage")
	return 0
}
