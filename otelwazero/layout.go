package otelwazero

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tetratelabs/wazero"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
)

// This file holds all that is known of wazero's private types.

// A layout describes the engine of a range of wazero's releases.
type layout struct {
	// cache is the field that maps a module's ID to its code.
	cache string
	// counted is the field in which the cache's element holds the code, beside a reference count. Releases before
	// 1.10 have neither, and the element is the code.
	counted     string
	interpreter bool
}

var layouts = []layout{
	{cache: "compiledModules", counted: "compiledModule"},
	{cache: "compiledModules"},
	{cache: "compiledFunctions", counted: "funcs", interpreter: true},
	{cache: "compiledFunctions", interpreter: true},
}

// fields returns the kind of each field that is read, by its path from the engine. "*" stands for an element.
func (l layout) fields() map[string]reflect.Kind {
	code := strings.TrimSuffix(l.cache+".*."+l.counted, ".")
	if l.interpreter {
		return map[string]reflect.Kind{l.cache: reflect.Map, code: reflect.Slice, code + ".*.source.ID": reflect.Array}
	}
	return map[string]reflect.Kind{
		l.cache:                              reflect.Map,
		"sortedCompiledModules.*.module":     reflect.Pointer,
		"sharedFunctions":                    reflect.Pointer,
		"fileCache":                          reflect.Interface,
		code:                                 reflect.Pointer,
		code + ".module.ID":                  reflect.Array,
		code + ".module.IsHostModule":        reflect.Bool,
		code + ".module.TypeSection":         reflect.Slice,
		code + ".executables.executable.*":   reflect.Uint8,
		code + ".executables.entryPreambles": reflect.Slice,
	}
}

func (l layout) matches(engine reflect.Type) bool {
	for path, kind := range l.fields() {
		if kindAt(engine, path) != kind {
			return false
		}
	}
	return true
}

// kindAt returns the kind of the field at a path from t, or [reflect.Invalid] if there is no such field.
func kindAt(t reflect.Type, path string) reflect.Kind {
	for name := range strings.SplitSeq(path, ".") {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch {
		case name == "*" && (t.Kind() == reflect.Map || t.Kind() == reflect.Slice):
			t = t.Elem()
		case t.Kind() == reflect.Struct:
			f, found := t.FieldByName(name)
			if !found {
				return reflect.Invalid
			}
			t = f.Type
		default:
			return reflect.Invalid
		}
	}
	return t.Kind()
}

// field follows a path of field names from v, through pointers and interfaces.
// It returns the zero Value if a field is missing or a pointer on the way is nil.
func field(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

// pointerTo returns the address of a field, without the restrictions that reflect puts on a private one.
func pointerTo(v reflect.Value) any {
	if !v.CanAddr() {
		return nil
	}
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Interface()
}

// object returns a pointer that keeps the object of v alive, and that weak pointers and cleanups accept.
func object(v reflect.Value) *byte { return (*byte)(v.UnsafePointer()) }

// A view reads one of wazero's engines. Its methods need lock to be held.
type view struct {
	layout
	engine reflect.Value // a pointer
	lock   sync.Locker   // the engine's own
}

func newView(r wazero.Runtime) (view, error) {
	engine := field(reflect.ValueOf(r), "store", "Engine")
	if engine.Kind() != reflect.Interface || engine.Elem().Kind() != reflect.Pointer {
		return view{}, fmt.Errorf("found no engine in the runtime %T", r)
	}
	v := view{engine: engine.Elem()}
	switch mu := pointerTo(field(v.engine, "mux")).(type) {
	case *sync.RWMutex:
		v.lock = mu.RLocker()
	case *sync.Mutex:
		v.lock = mu
	}
	for _, v.layout = range layouts {
		if v.lock != nil && v.matches(v.engine.Type()) {
			return v, nil
		}
	}
	return view{}, fmt.Errorf("unknown layout of the engine %v; upgrade otelwazero", v.engine.Type())
}

// sourceOf returns the decoded module. Each call of CompileModule decodes its own, and code points to the one that
// it was made from. That distinguishes the call that made the code from a cache hit.
func sourceOf(module wazero.CompiledModule) reflect.Value {
	return field(reflect.ValueOf(module), "module")
}

// closeWithInstance makes a module close with its instance, as wazero does for one that Instantiate compiled.
// It reports whether it could.
func closeWithInstance(module wazero.CompiledModule) bool {
	flag, ok := pointerTo(field(reflect.ValueOf(module), "closeWithModule")).(*bool)
	if ok {
		*flag = true
	}
	return ok
}

// cached returns the code that the cache holds for modules like source, or the zero Value.
func (v view) cached(source reflect.Value) reflect.Value {
	return v.codeIn(field(v.engine, v.cache).MapIndex(field(source, "ID")))
}

func (v view) codeIn(element reflect.Value) reflect.Value {
	if v.counted == "" {
		return element
	}
	return field(element, v.counted)
}

// interpreterHit reports whether the interpreter already had the functions of source.
func (v view) interpreterHit(source reflect.Value) bool {
	functions := v.cached(source)
	return functions.IsValid() && functions.Len() > 0 && !field(functions.Index(0), "source").Equal(source)
}

// A unit is the compiler's code for one module. wazero unmaps it in the finalizer of an object that only the unit
// points to, so the garbage collection that finds the unit unreachable also unmaps its memory.
type unit struct{ reflect.Value }

func (u unit) madeFrom(source reflect.Value) bool {
	return u.IsValid() && field(u.Value, "module").Equal(source)
}

func (u unit) isHostModule() bool { return field(u.Value, "module", "IsHostModule").Bool() }

func (u unit) size() (size jitmetrics.Size) {
	executables := field(u.Value, "executables")
	if functions := field(executables, "executable"); u.isHostModule() {
		addTrampolines(&size, functions) // its functions only call Go
	} else {
		size.Code, size.Padding = int64(functions.Len()), padding(functions.Len())
	}
	addTrampolines(&size, field(executables, "entryPreambles"))
	return size
}

// allUnits iterates over the compiler's cache.
func (v view) allUnits(yield func(unit) bool) {
	for _, element := range field(v.engine, v.cache).Seq2() {
		if !yield(unit{v.codeIn(element)}) {
			return
		}
	}
}

// replaced returns the code of source after another compilation has taken its place in the cache, or the zero unit.
// Releases before 1.10 keep such code mapped, in their list of code by address.
func (v view) replaced(source reflect.Value) unit {
	if v.counted == "" {
		for _, code := range field(v.engine, "sortedCompiledModules").Seq2() {
			if (unit{code}).madeFrom(source) {
				return unit{code}
			}
		}
	}
	return unit{}
}

// shared returns the object that holds the engine's own trampolines, and unmaps them in its finalizer.
// It is nil once the engine is closed.
func (v view) shared() reflect.Value { return field(v.engine, "sharedFunctions") }

// sharedSize returns the size of the engine's trampolines, and the number of their mappings.
func (v view) sharedSize() (size jitmetrics.Size, mappings int) {
	mappings = addTrampolines(&size, v.shared().Elem())
	return size, mappings
}

// listenerSize returns the size of the trampolines that the engine made for the function listeners of source.
// They are a part of sharedSize, since the engine keeps them when the module is closed.
func (v view) listenerSize(source reflect.Value) (size jitmetrics.Size) {
	shared := v.shared().Elem()
	if !shared.IsValid() {
		return size
	}
	for _, byType := range shared.Fields() {
		if byType.Kind() == reflect.Map && byType.Len() > 0 {
			for _, functionType := range field(source, "TypeSection").Seq2() {
				addTrampolines(&size, byType.MapIndex(functionType.Addr()))
			}
		}
	}
	return size
}

// addTrampolines adds each byte slice within v to size, and returns their number. Each is a mapping of its own.
func addTrampolines(size *jitmetrics.Size, v reflect.Value) (mappings int) {
	switch kind := v.Kind(); {
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		size.Trampoline += int64(v.Len())
		size.Padding += padding(v.Len())
		return 1
	case kind == reflect.Slice || kind == reflect.Map:
		for _, element := range v.Seq2() {
			mappings += addTrampolines(size, element)
		}
	case kind == reflect.Struct:
		for _, f := range v.Fields() {
			mappings += addTrampolines(size, f)
		}
	}
	return mappings
}

// padding returns the unused part of the last page of a mapping.
func padding(length int) int64 { return int64(-length & (os.Getpagesize() - 1)) }

// A probe is a context that notices whether the compiler ran. Since 1.10, wazero asks the context for the number of
// workers just before it generates code, and at no other time.
type probe struct {
	context.Context
	compiled atomic.Bool
}

func (p *probe) Value(key any) any {
	if t := reflect.TypeOf(key); t != nil && t.Name() == "CompilationWorkers" {
		p.compiled.Store(true)
	}
	return p.Context.Value(key)
}

// loadedFromFile reports whether code that the call with p has made is known to come from the file cache.
func (v view) loadedFromFile(p *probe, size jitmetrics.Size) bool {
	return v.counted != "" && size.Code > 0 && !p.compiled.Load() && !field(v.engine, "fileCache").IsNil()
}
