package main

import (
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func TestExportsAllFourFamilies(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{})
	fixture.Run(t, ".", "go", "run", ".")

	fixture.Equal(t, "code", server.Value("jit.memory.allocated", "jit.name=myvm", "jit.memory.type=code"), 3000)
	fixture.Equal(t, "usage", server.Value("jit.memory.usage", "jit.name=myvm"), 4096)
	bytes, units := server.Total("jit.trace.size", "jit.name=myvm")
	fixture.Equal(t, "the sum of sizes", bytes, 4096)
	fixture.Equal(t, "the number of sizes", units, 1)
	fixture.Equal(t, "samples", server.Value("sampler.samples", "sampler.name=cpu", "sampler.outcome=stored"), 1)

	waits, requests := server.Spans("lock.wait cache"), server.Spans("request")
	if len(waits) != 1 || len(requests) != 2 {
		t.Fatalf("got %d waits and %d requests, want 1 and 2", len(waits), len(requests))
	}
	holder, waiter := requests[0], requests[1]
	fixture.Equal(t, "the wait's parent", waits[0].Parent, waiter.ID)
	fixture.Equal(t, "the wait's links", waits[0].Links, []string{holder.ID})
}
