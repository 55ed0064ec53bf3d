package gobuild

import "maps"

// A patch changes one package: by all of its rules and its added files, or not at all.
//
// No rule adds a line, so line numbers stay as they are. The text of a rule must
// be valid in the oldest Go that the package's module may declare.
type patch struct {
	added string // the names of files in the folder "added"
	// without says what a program loses if the package has to be compiled as it is.
	// It is empty for a package without which there is no hook, so that the build must fail.
	without string
	rules   []rule
}

// testedReleases are those of Go whose runtime and locks may be patched. A match does not prove the meaning.
var testedReleases = []string{"go1.26", "go1.27"}

const (
	traceSDK  = "go.opentelemetry.io/otel/sdk/trace"
	metricSDK = "go.opentelemetry.io/otel/sdk/metric"
)

// patches holds the patch for each import path.
var patches = make(map[string]patch)

func init() {
	maps.Copy(patches, corePatches)
	maps.Copy(patches, poolPatches)
}

// corePatches holds the patches for mutexes, and for spans and providers.
var corePatches = map[string]patch{
	"runtime": {added: "runtime.go", rules: []rule{
		{"g", lastField, "otelstatsSpan unsafe.Pointer"},
		{"newproc1", "newg.labels = mp.curg.labels", "{}; newg.otelstatsSpan = mp.curg.otelstatsSpan"},
		{"gdestroy", "gp.labels = nil", "{}; gp.otelstatsSpan = nil"},
	}},

	// None of these puts a frame between the program and the runtime's semaphores that the profiles do not skip.
	"internal/sync": {added: "internal_sync.go", rules: []rule{
		{"Mutex.lockSlow", bodyStart, "var wait any;"},
		{"Mutex.lockSlow", "queueLifo := waitStartTime != 0", "{}; wait = m.hookPark(wait)"},
		{"Mutex.lockSlow", "if race.Enabled {...", "m.hookAcquired(wait); {}"},
		{"Mutex.unlockSlow", "if new&mutexStarving == 0 {...", "m.hookReleased(); {}"},
	}},
	"sync": {added: "sync.go sync_pools.go", rules: []rule{
		{"RWMutex.RLock", "runtime_SemacquireRWMutexR(&rw.readerSem, false, 0)", "rw.parkReader()"},
		{"RWMutex.rUnlockSlow", "runtime_Semrelease(&rw.writerSem, false, 1)", "rw.hookReleased(true); {}"},
		{"RWMutex.Lock", "rw.w.Lock()", "slow := !rw.w.mu.LockAtOnce(); if slow { {} }"},
		{"RWMutex.Lock", "runtime_SemacquireRWMutex(...", "slow = true; rw.hookAwaitReaders(r); {}"},
		{"RWMutex.Lock", "if r != 0 && rw.readerWait.Add(r) != 0 {...", "{}; if slow { rw.hookWriterAcquired() }"},
		{"RWMutex.Unlock", "for i := 0; i < int(r); i++ {...", "if r > 0 { rw.hookReleased(false) }; {}"},
	}},

	"runtime/pprof": {
		added:   "pprof.go",
		without: "pprof.SetGoroutineLabels does not give a goroutine its span",
		rules:   []rule{{"SetGoroutineLabels", bodyStart, "otelstatsAdopt(ctx);"}},
	},
	traceSDK: {
		added:   "sdk_trace.go",
		without: "waits are tied to requests only by otelstats.WrapTracerProvider",
		rules: []rule{
			{"NewTracerProvider", results, "(otelstatsMade *TracerProvider)"},
			{"NewTracerProvider", bodyStart, "defer otelstatsAnnounce(&otelstatsMade);"},
			{"TracerProvider.ForceFlush", bodyStart, "p.otelstatsFlush(ctx, false);"},
			{"TracerProvider.Shutdown", bodyStart, "p.otelstatsFlush(ctx, true);"},

			{"recordingSpan", lastField, "otelstats otelstatsSpan"},
			{"tracer.Start", "s := tr.newSpan(...", "{}; tr.otelstatsStart(ctx, name, s)"},
			{"recordingSpan.SetName", bodyStart, "s.otelstats.rename(name);"},
			{"recordingSpan.End", bodyStart, "if s != nil { s.otelstats.end(s) };"},

			{"nonRecordingSpan", lastField, "otelstats otelstatsSpan"},
			{"tracer.newSpan", "return tr.newNonRecordingSpan(sc)", "return tr.otelstatsNonRecording(ctx, name, sc)"},
			{"nonRecordingSpan.SetName", receiver, "(s nonRecordingSpan)"},
			{"nonRecordingSpan.SetName", parameters, "(name string)"},
			{"nonRecordingSpan.SetName", bodyStart, "s.otelstats.rename(name);"},
			{"nonRecordingSpan.End", receiver, "(s nonRecordingSpan)"},
			{"nonRecordingSpan.End", bodyStart, "s.otelstats.end(nil);"},
		},
	},
	metricSDK: {
		added:   "sdk_metric.go",
		without: "lock metrics need otelstats.Register or otelstats run",
		rules: []rule{
			{"NewMeterProvider", results, "(otelstatsMade *MeterProvider)"},
			{"NewMeterProvider", bodyStart, "defer otelstatsAnnounce(&otelstatsMade);"},
			{"MeterProvider.Shutdown", bodyStart, "defer mp.otelstatsRetire();"},
		},
	},
}
