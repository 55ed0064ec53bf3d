package otelstats_test

import (
	"syscall"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func TestProcessJIT(t *testing.T) {
	sdk := plugintest.Register(t, otelstats.WithProcessJIT("hosted"))
	usage := func() float64 {
		return sdk.Collect().Value("jit.memory.usage", "jit.name=hosted", "jit.source=procmaps")
	}
	before := usage()
	code, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_EXEC, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	fixture.Check(t, err)
	fixture.Equal(t, "mapped", usage()-before, 1<<20)
	fixture.Check(t, syscall.Munmap(code))
	fixture.Equal(t, "unmapped", usage(), before)
}
