package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

// pricing runs the shop's pricing rules, which are wasm modules, on the wazero JIT.
type pricing struct {
	runtime wazero.Runtime
	jit     *jitmetrics.Recorder
	*profiler

	deploys int
	mu      lockwait.RWMutex // unnamed, so it is reported as main.pricing
	current *rules
}

type rules struct {
	module wazero.CompiledModule
	code   *jitmetrics.Code
}

func newPricing(workers int) (*pricing, error) {
	profiler, err := newProfiler(workers)
	if err != nil {
		return nil, err
	}
	runtime := wazero.NewRuntime(context.Background())
	return &pricing{runtime: runtime, jit: jitmetrics.NewRecorder("wazero"), profiler: profiler}, nil
}

func (p *pricing) close() {
	p.jit.Close()
	p.samples.Close()
	p.runtime.Close(context.Background())
}

// executableBytes measures the JIT from outside, since wazero does not tell. Off Linux it gives zero.
func executableBytes() int64 {
	usage, _ := procmaps.Process(os.Getpid())
	return usage.Total()
}

// deploy compiles new rules, of another size each time, and unloads the old ones.
func (p *pricing) deploy(ctx context.Context) error {
	p.deploys++
	functions := 8 << (p.deploys % 7)

	ctx, compilation := p.jit.StartTraced(ctx, fmt.Sprintf("rules_%d", functions))
	before := executableBytes()
	profiled := experimental.WithFunctionListenerFactory(ctx, p.profiler)
	module, err := p.runtime.CompileModule(profiled, wasmModule(functions))
	if err != nil {
		compilation.Fail(err)
		return fmt.Errorf("compiling the pricing rules: %w", err)
	}
	// A JIT that knows its code, data and padding would give those instead.
	next := &rules{module, compilation.End(jitmetrics.Size{Other: executableBytes() - before})}

	p.mu.LockTraced(ctx)
	old := p.current
	p.current = next
	p.mu.Unlock()
	if old == nil {
		return nil
	}
	return old.unload(ctx)
}

// unload frees the code. wazero unmaps it in a finalizer, so it counts as freed only after that.
func (r *rules) unload(ctx context.Context) error {
	before, err := executableBytes(), r.module.Close(ctx)
	r.module = nil
	for range 20 {
		runtime.GC()
		time.Sleep(2 * time.Millisecond)
		if executableBytes() < before {
			r.code.Free()
			break
		}
	}
	return err
}

// price runs the current rules on behalf of a worker.
func (p *pricing) price(ctx context.Context, worker int) error {
	p.mu.RLockTraced(ctx)
	defer p.mu.RUnlock()
	if p.current == nil {
		return nil
	}
	instance, err := p.runtime.InstantiateModule(ctx, p.current.module, wazero.NewModuleConfig().WithName(""))
	if err != nil {
		return fmt.Errorf("loading the pricing rules: %w", err)
	}
	_, err = instance.ExportedFunction("price").Call(p.onThread(ctx, worker), 20)
	return errors.Join(err, instance.Close(ctx))
}
