// Package otelwazero reports the JIT metrics of [wazero], a WebAssembly runtime, to the otelstats plugin.
//
// A runtime that was passed to [Wrap] reports the memory of its machine code, the size of each module, compile
// durations and failures, with jit.name=wazero. Each compilation is also a jit.compile span. [WithAttributes] divides
// them all by tenant, or by any other attribute.
//
// wazero has no API for the size of its code, so this package reads its private fields. It knows those of wazero 1.8
// to 1.12. If they differ, it reports that once to [otel.Handle], and records everything but sizes.
//
// [wazero]: https://wazero.io
package otelwazero

import (
	"context"
	"fmt"
	"sync"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"go.opentelemetry.io/otel"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
)

// Wrap returns a runtime that behaves as r does, and records what it compiles. Use the result in place of r.
// Pass the runtime as wazero returned it: another wrapper hides the sizes, so it belongs around the result.
//
// A module's memory counts as freed when wazero unmaps it. That is at the first garbage collection after the module
// and all of its instances are closed and unreachable.
//
// A hit in wazero's memory cache counts nothing. A load from its file cache counts memory but no compilation, except
// before wazero 1.10, where the two are indistinguishable. Host modules, the engine's own trampolines and modules
// that were compiled before Wrap count as memory without attributes.
func Wrap(r wazero.Runtime) wazero.Runtime {
	if _, isWrapped := r.(*wrapper); isWrapped {
		return r
	}
	e, err := engineOf(r)
	if err != nil {
		reportUnknownLayout(err)
	}
	return &wrapper{Runtime: r, engine: e}
}

var unknownLayout sync.Once

func reportUnknownLayout(err error) {
	unknownLayout.Do(func() {
		const effect = "code sizes are not reported, and cache hits count as compilations"
		otel.Handle(fmt.Errorf("otelwazero: %s: %w", effect, err))
	})
}

type wrapper struct {
	wazero.Runtime
	engine *engine // nil if the layout is unknown
}

func (w *wrapper) CompileModule(ctx context.Context, binary []byte) (wazero.CompiledModule, error) {
	owner := acquireTenant(attributesOf(ctx))
	defer owner.release()
	ctx, compilation := owner.recorder.StartTraced(ctx, "")
	defer compilation.Fail(nil) // wazero panics if it cannot map memory

	if w.engine != nil {
		defer w.engine.scanIfDue()
		return w.engine.compile(ctx, w.Runtime, binary, owner, compilation)
	}
	module, err := w.Runtime.CompileModule(ctx, binary)
	if err != nil {
		compilation.Fail(err)
		return nil, err
	}
	compilation.End(jitmetrics.Size{})
	return module, nil
}

func (w *wrapper) Instantiate(ctx context.Context, binary []byte) (api.Module, error) {
	return w.InstantiateWithConfig(ctx, binary, wazero.NewModuleConfig())
}

// InstantiateWithConfig compiles in a step of its own, so that start functions are no part of the compilation.
func (w *wrapper) InstantiateWithConfig(
	ctx context.Context, binary []byte, config wazero.ModuleConfig,
) (api.Module, error) {
	module, err := w.CompileModule(ctx, binary)
	if err != nil {
		return nil, err
	}
	if w.engine != nil && closeWithInstance(module) {
		return w.Runtime.InstantiateModule(ctx, module, config)
	}
	// wazero decodes the binary again, finds the code in its cache, and ties that to the instance itself.
	defer module.Close(ctx)
	return w.Runtime.InstantiateWithConfig(ctx, binary, config)
}

func (w *wrapper) InstantiateModule(
	ctx context.Context, module wazero.CompiledModule, config wazero.ModuleConfig,
) (api.Module, error) {
	if w.engine != nil {
		w.engine.scanIfDue()
	}
	return w.Runtime.InstantiateModule(ctx, module, config)
}

// NewHostModuleBuilder returns wazero's own builder, because WASI and other imports assert its type.
func (w *wrapper) NewHostModuleBuilder(name string) wazero.HostModuleBuilder {
	builder := w.Runtime.NewHostModuleBuilder(name)
	if w.engine != nil {
		w.engine.scanWhileReachable(builder)
	}
	return builder
}
