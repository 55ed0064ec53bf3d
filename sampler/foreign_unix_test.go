//go:build unix

package sampler_test

import (
	"syscall"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

func TestMemoryOutsideTheHeapIsUntracked(t *testing.T) {
	mapped, err := syscall.Mmap(-1, 0, 4096, syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	fixture.Check(t, err)
	tracer := newTracer[byte](t, sampler.TracerConfig{})
	tracer.Track(&mapped[0], 4096)
	_, found := tracer.Lookup(&mapped[0])
	fixture.Equal(t, "found", found, false)
	fixture.Equal(t, "counts", counts(tracer.Snapshot()), []int64{0, 0, 0, 1})
	fixture.Check(t, syscall.Munmap(mapped))
}
