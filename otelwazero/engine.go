package otelwazero

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tetratelabs/wazero"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
)

// An engine records the code of one of wazero's engines. Runtimes that share a compilation cache share an engine.
type engine struct {
	view
	*records
}

// records is what has been recorded of an engine. Cleanups hold it, so it has no strong pointer into wazero.
type records struct {
	compiling  atomic.Int64 // calls whose code may be in the engine, but is not recorded yet
	builders   atomic.Int64 // reachable builders of host modules
	incomplete atomic.Bool  // the engine may have code that no call will record
	scanCredit atomic.Int64 // a scan is due when this is not negative
	sequence   atomic.Int64 // the number of units that were ever recorded

	mu          sync.Mutex                   // locked before the engine's own lock
	units       map[weak.Pointer[byte]]int64 // the sequence number of each recorded unit that is still mapped
	sharedTotal jitmetrics.Size              // of the engine's own trampolines
	sharedCode  []*jitmetrics.Code
	unassigned  *tenant // the owner of sharedCode
}

// engines maps a weak pointer to each of wazero's engines to its *records.
var engines sync.Map

func engineOf(r wazero.Runtime) (*engine, error) {
	v, err := newView(r)
	if err != nil {
		return nil, err
	}
	key := weak.Make(object(v.engine))
	stored, found := engines.LoadOrStore(key, &records{units: make(map[weak.Pointer[byte]]int64)})
	e := &engine{v, stored.(*records)}
	if !found {
		runtime.AddCleanup(object(v.engine), engines.Delete, any(key))
	}
	e.scan()
	return e, nil
}

// inspect calls read with the records and wazero's engine locked. The layout's check should leave nothing for read
// to panic on, but a release that it misjudges must not end the program.
func (e *engine) inspect(read func()) {
	defer func() {
		if cause := recover(); cause != nil {
			reportUnknownLayout(fmt.Errorf("reading the engine: %v", cause))
		}
	}()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lock.Lock()
	defer e.lock.Unlock()
	read()
}

// An outcome is what a successful call of CompileModule did. The zero outcome is a compilation of unknown size.
type outcome struct {
	cached bool // nothing was compiled
	size   jitmetrics.Size
	unit   *byte // the code is unmapped when this is collected; nil if the call mapped none
}

// compile compiles binary with r, and finishes compilation.
func (e *engine) compile(
	ctx context.Context, r wazero.Runtime, binary []byte, owner *tenant, compilation *jitmetrics.Compilation,
) (wazero.CompiledModule, error) {
	e.compiling.Add(1)
	defer e.compiling.Add(-1)
	p, sequence := &probe{Context: ctx}, e.sequence.Load()
	module, err := r.CompileModule(p, binary)
	if err != nil {
		e.incomplete.Store(true) // wazero keeps code that it failed to write to the file cache
		compilation.Fail(err)
		return nil, err
	}

	var o outcome
	e.inspect(func() { o = e.claim(sourceOf(module), p, sequence) })
	var code *jitmetrics.Code
	if o.cached {
		compilation.Cancel()
	} else {
		code = compilation.End(o.size)
	}
	if o.unit != nil {
		if o.cached {
			code = owner.recorder.Loaded(o.size)
		}
		e.freeWith(o.unit, code, owner)
	}
	return module, nil
}

// claim finds the outcome of the call that decoded source, and marks its code as recorded.
// sequence is the value of e.sequence at the start of that call.
func (e *engine) claim(source reflect.Value, p *probe, sequence int64) outcome {
	if e.interpreter {
		return outcome{cached: e.interpreterHit(source)}
	}
	e.addShared(e.listenerSize(source))
	u := unit{e.cached(source)}
	if u.IsValid() && !u.madeFrom(source) {
		if p.compiled.Load() {
			// Another call compiled the same binary first. This call's copy is garbage, as a new object is.
			return outcome{size: u.size(), unit: &new([32]byte)[0]}
		}
		number, isRecorded := e.units[weak.Make(object(u.Value))]
		if !isRecorded {
			e.incomplete.Store(true)
		} else if number <= sequence {
			return outcome{cached: true}
		}
	}
	if !u.madeFrom(source) {
		if u = e.replaced(source); !u.IsValid() {
			return outcome{cached: true}
		}
	}
	e.mark(u)
	size := u.size()
	return outcome{cached: e.loadedFromFile(p, size), size: size, unit: object(u.Value)}
}

// mark notes that u is recorded, and reports whether that is new. r.mu must be held.
func (r *records) mark(u unit) bool {
	key := weak.Make(object(u.Value))
	if _, found := r.units[key]; found {
		return false
	}
	r.units[key] = r.sequence.Add(1)
	return true
}

// freeWith frees code when unit is collected, and keeps its owner until then.
func (r *records) freeWith(unit *byte, code *jitmetrics.Code, owner *tenant) {
	owner.retain()
	runtime.AddCleanup(unit, func(key weak.Pointer[byte]) {
		code.Free()
		owner.release()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.units, key)
	}, weak.Make(unit))
}

// addShared records more of the engine's own trampolines. It is called under inspect.
func (e *engine) addShared(size jitmetrics.Size) {
	if size.Trampoline <= 0 {
		return
	}
	if e.unassigned == nil {
		e.unassigned = acquireTenant(attribute.EmptySet())
		runtime.AddCleanup(object(e.shared()), (*records).freeShared, e.records)
	}
	e.sharedTotal.Trampoline += size.Trampoline
	e.sharedTotal.Padding += size.Padding
	e.sharedCode = append(e.sharedCode, e.unassigned.recorder.Loaded(size))
}

func (r *records) freeShared() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, code := range r.sharedCode {
		code.Free()
	}
	r.sharedCode = nil
	r.unassigned.release()
}

// scan records, without attributes, the code that did not come from compile.
func (e *engine) scan() {
	if e.interpreter {
		return
	}
	unassigned := acquireTenant(attribute.EmptySet())
	defer unassigned.release()
	e.inspect(func() {
		// While a call is compiling, a guest module or a trampoline may be that call's to record.
		idle := e.compiling.Load() == 0
		e.incomplete.Store(!idle)
		visited := 0
		for u := range e.allUnits {
			visited++
			if (idle || u.isHostModule()) && e.mark(u) {
				e.freeWith(object(u.Value), unassigned.recorder.Loaded(u.size()), unassigned)
			}
		}
		if idle {
			size, mappings := e.sharedSize()
			visited += mappings
			recorded := e.sharedTotal
			e.addShared(jitmetrics.Size{
				Trampoline: size.Trampoline - recorded.Trampoline, Padding: size.Padding - recorded.Padding,
			})
		}
		e.scanCredit.Store(-int64(visited))
	})
}

// scanBudget is the number of entries that scans may visit for each call, on average.
// It keeps the overhead of a call from growing with the number of modules.
const scanBudget = 32

func (e *engine) scanIfDue() {
	if (e.builders.Load() > 0 || e.incomplete.Load()) && e.scanCredit.Add(scanBudget) >= 0 {
		e.scan()
	}
}

// scanWhileReachable has calls scan for host modules as long as builder can compile one, and scans once after that.
func (e *engine) scanWhileReachable(builder wazero.HostModuleBuilder) {
	v := reflect.ValueOf(builder)
	if v.Kind() != reflect.Pointer {
		return
	}
	e.builders.Add(1)
	runtime.AddCleanup(object(v), func(e *engine) {
		e.incomplete.Store(true)
		if e.builders.Add(-1) == 0 {
			e.scan()
		} else {
			e.scanIfDue()
		}
	}, e)
}
