package gobuild

import "slices"

// A patch changes one package: by all of its rules and its added files, or not at all.
//
// No rule adds a line, so line numbers stay as they are. The text of a rule must
// be valid in the oldest Go that the package's module may declare.
type patch struct {
	// added has the names of files in the directory "added". GOOS in a name stands for "linux" or "other".
	added string
	// without describes what a program loses if the package has to be compiled as it is.
	// It is empty for a required patch, without which the build fails.
	without string
	rules   []rule
	// successor is set, in place of rules, for an old major version of a library whose newer one has a patch.
	successor string
	// extension is applied on top of this patch. If it does not fit, this one is applied alone.
	extension *patch
}

const (
	traceSDK  = "go.opentelemetry.io/otel/sdk/trace"
	metricSDK = "go.opentelemetry.io/otel/sdk/metric"
)

const (
	// dialsForAnyone is for a function that opens a connection which need not go to the request that has asked for it.
	dialsForAnyone = "defer sync.OtelstatsBeginDial().EndAndPassOn();"

	withoutRedis    = "waits for go-redis's pool are not measured"
	beginsRedisWait = "call.wait = p.otelstats.Begin(ctx, 1, size); {}"
	holdsRedisDial  = "{}; dialing := p.otelstats.Acquire(ctx, 1); defer dialing.Release()"
)

// extended returns p with its extension.
func (p patch) extended() patch {
	return patch{added: p.added + " " + p.extension.added, rules: slices.Concat(p.rules, p.extension.rules)}
}

// patches holds the patch for each import path.
var patches = map[string]patch{
	"runtime": {added: "runtime.go", extension: &schedulerPatch, rules: []rule{
		{"g", lastField, "otelstatsSpan, otelstatsRecord unsafe.Pointer"},
		{"newproc1", "newg.labels = mp.curg.labels", "{}; newg.otelstatsSpan = mp.curg.otelstatsSpan"},
		{"gdestroy", "gp.labels = nil", "{}; gp.otelstatsSpan = nil"},
		{"runExitHooks", "exithook.Run(code)", "{}; otelstatsBeforeExit()"},
		{"schedEnableUser", bodyStart, "if enable && otelstatsIsExiting() { return };"},
		{"schedEnabled", bodyStart, "if otelstatsRunsAtExit(gp) { return true };"},
	}},

	// None of these puts a frame between the program and the runtime's semaphores that the profiles do not skip.
	"internal/sync": {added: "internal_sync.go", rules: []rule{
		{"Mutex.lockSlow", "queueLifo := waitStartTime != 0", "{}; m.hookPark()"},
		{"Mutex.lockSlow", "if race.Enabled {...", "if waitStartTime != 0 || m.isTimed() { m.hookAcquired() }; {}"},
		{"Mutex.unlockSlow", "if new&mutexStarving == 0 {...", "if !m.isQuiet() { m.hookReleased() }; {}"},
	}},
	"sync": {added: "sync.go sync_pools.go", rules: []rule{
		{"RWMutex.RLock", "runtime_SemacquireRWMutexR(&rw.readerSem, false, 0)", "rw.parkReader()"},
		{"RWMutex.rUnlockSlow", "runtime_Semrelease(&rw.writerSem, false, 1)", "rw.hookReleased(true); {}"},
		{"RWMutex.Lock", "rw.w.Lock()", "slow := !rw.w.mu.LockAtOnce(); if slow { rw.hookWriterArrives(); {} }"},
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
			{"TracerProvider.ForceFlush", bodyStart, "p.otelstatsFlush(ctx);"},
			{"TracerProvider.Shutdown", bodyStart, "if isDone, err := p.otelstatsShutdown(ctx); isDone { return err };"},

			{"recordingSpan", lastField, "otelstats otelstatsSpan"},
			// A span is tracked right beside the SDK's readings of the time, so that its states sum to its duration.
			{"tracer.newSpan", results, "(otelstatsMade trace.Span)"},
			{"tracer.newSpan", "return tr.newRecordingSpan(...",
				"defer tr.otelstatsTrack(ctx, name, sc).attach(&otelstatsMade); {}"},
			{"recordingSpan.SetName", bodyStart, "s.otelstats.rename(name);"},
			{"recordingSpan.End", "et := ...", "{}; s.otelstatsEnd(et, options)"},

			{"nonRecordingSpan", lastField, "otelstats otelstatsSpan"},
			{"tracer.newSpan", "return tr.newNonRecordingSpan(sc)", "return tr.otelstatsNonRecording(ctx, name, sc)"},
			{"nonRecordingSpan.SetName", receiver, "(s nonRecordingSpan)"},
			{"nonRecordingSpan.SetName", parameters, "(name string)"},
			{"nonRecordingSpan.SetName", bodyStart, "s.otelstats.rename(name);"},
			{"nonRecordingSpan.End", receiver, "(s nonRecordingSpan)"},
			{"nonRecordingSpan.End", bodyStart, "s.otelstats.end(nil, 0);"},
		},
	},
	"go.opentelemetry.io/otel/internal/global": {
		added:   "otel_global.go",
		without: "lock metrics stay with the first global meter provider",
		rules: []rule{
			{"SetTracerProvider", bodyStart, "defer otelstatsAnnounce();"},
			{"SetMeterProvider", bodyStart, "defer otelstatsAnnounce();"},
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

	// The rest are pools. Their added files reach the engine through added/sync_pools.go.
	"database/sql": {
		added:   "sql.go",
		without: "waits for database connections are not measured",
		rules: []rule{
			{"DB", lastField, "otelstats otelstatsPool"},
			{"driverConn", lastField, "otelstats otelstatsLease"},
			{"OpenDB", "return db", "db.otelstatsInit(); {}"},
			{"DB.conn", results, "(otelstatsConn *driverConn, otelstatsErr error)"},
			{"DB.conn", bodyStart, "var call otelstatsCall; defer call.end(ctx, &otelstatsConn, &otelstatsErr);"},
			{"DB.conn", "lifetime := db.maxLifetime", "{}; call.limit = db.maxOpen"},
			{"DB.conn", "waitStart := ...", "{}; call.begin(ctx, db)"},
			{"DB.conn", "if !ok {...", "call.waited(ret); {}"},
			{"DB.conn", "if err := conn.resetSession(ctx); ...", "call.take(ctx, db); {}"},
			{"DB.conn", "ci, err := db.connector.Connect(ctx)", "call.connect(ctx, db); {}"},
			{"DB.Conn", "conn := &Conn{...", "dc.otelstats.hold.EndsWith(nil); {}"},
			{"DB.openNewConnection", bodyStart, dialsForAnyone},
			{"DB.putConn", bodyStart, "dc.otelstats.hold.Release();"},
			{"DB.putConn", "added := db.putConnDBLocked(dc, nil)",
				"dial := dc.otelstats.dial; {}; if added { dial.PassOn() }"},
		},
	},

	"net/http": {
		added:   "http.go",
		without: "waits for HTTP connections are not measured",
		rules: slices.Concat(http2Rules(ifPresent, "http2"), []rule{
			{"Transport", lastField, "otelstats otelstatsHosts"},
			{"transportRequest", lastField, "otelstats *otelstatsRequest"},
			{"wantConn", lastField, "otelstats *otelstatsClaim"},
			{"Transport.roundTrip", "cancel = t.prepareTransportCancel(...",
				"{}; followed, cancel := t.otelstatsFollow(cancel)"},
			{"Transport.roundTrip", "pconn, err := t.getConn(treq, cm)",
				"treq.otelstats = followed; {}; followed.got(pconn, err)"},
			{"Transport.getConn", "if delivered := t.queueForIdleConn(w); ...", "{}; w.otelstats.proceed()"},
			{"Transport.getConn", "w := &wantConn{...", "{}; w.otelstats = treq.otelstats.want(treq.ctx, w.key)"},
			{"Transport.queueForDial", "q.pushBack(w)", "{}; w.otelstats.queue()"},
			{"Transport.startDialConnForLocked", bodyStart, "w.otelstats.beginDial();"},
			{"Transport.dialConnFor", bodyStart, "defer w.otelstats.endDial();" + dialsForAnyone},
			{"persistConn.readLoop", "if !hasBody || bodyWritable {...",
				"if !hasBody { rc.treq.otelstats.finish() }; {}"},
			{"persistConn.readLoop", "waitForBodyRead <- false", "rc.treq.otelstats.finish(); {}"},
			{"persistConn.readLoop", "waitForBodyRead <- isEOF", "rc.treq.otelstats.finish(); {}"},
		}),
	},
	"net/http/internal/http2": {without: "waits for HTTP/2 streams are not measured", rules: http2Rules("", "")},

	"github.com/jackc/puddle/v2": {
		added:   "puddle.go",
		without: "pgx's pool is measured only as a semaphore",
		rules: []rule{
			{"Pool", lastField, "otelstats otelstatsPool"},
			{"Resource", lastField, "otelstats otelstatsHold"},
			{"NewPool", results, "(otelstatsMade *Pool[T], _ error)"},
			{"NewPool", bodyStart, "defer otelstatsInit(&otelstatsMade);"},
			{"Pool.acquire", results, "(otelstatsRes *Resource[T], _ error)"},
			{"Pool.acquire", bodyStart, "var call otelstatsCall[T]; defer call.end(ctx, p, &otelstatsRes);"},
			{"Pool.acquire", "err := p.acquireSem.Acquire(ctx, 1)", "call.begin(ctx, p); {}; call.waited(err)"},
			{"Pool.acquire", "res, err := p.initResourceValue(ctx, res)", "call.construct(ctx, p, res); {}"},
			{"Pool.initResourceValue", "value, err := p.constructor(...", dialsForAnyone + "{}"},
			{"Pool.initResourceValue", "p.allResources.remove(res)", "res.otelstats.Release(); {}"},
			{"Pool.CreateResource", bodyStart, dialsForAnyone},
			{"Resource.Destroy", "go res.pool.destroyAcquiredResource(res)", "res.otelstats.SetManaged(true); {}"},
			{"Pool.TryAcquire", "value, err := p.constructor(...", dialsForAnyone + "{}"},
			{"Pool.TryAcquire", results, "(otelstatsRes *Resource[T], _ error)"},
			{"Pool.TryAcquire", bodyStart, "defer new(otelstatsCall[T]).end(ctx, p, &otelstatsRes);"},
			{"Pool.releaseAcquiredResource", bodyStart, "res.otelstats.Release();"},
			{"Pool.destroyAcquiredResource", bodyStart, "defer res.otelstats.Release();"},
			{"Pool.hijackAcquiredResource", bodyStart, "res.otelstats.Release();"},
		},
	},

	"github.com/jackc/puddle": {without: "waits for pgx's pool are not measured", successor: "pgx v5"},

	"github.com/redis/go-redis/v9/internal/pool": {
		added:   "redis.go",
		without: withoutRedis,
		rules: []rule{
			{"ConnPool", lastField, "otelstats otelstatsPool"},
			{"Conn", lastField, "otelstats otelstatsHold"},
			{"NewConnPool", "p := &ConnPool{...", "{}; p.otelstatsInit()"},
			{"ConnPool.waitTurn", results, "(otelstatsErr error)"},
			// A version that has neither of the next two statements leaves size unused, and so does not compile.
			{"ConnPool.waitTurn", bodyStart,
				"var call otelstatsCall; defer call.end(&otelstatsErr); size := int64(p.cfg.PoolSize);"},
			{"ConnPool.waitTurn", ifPresent + "timer := timers.Get()...", beginsRedisWait},
			{"ConnPool.waitTurn", ifPresent + "err := p.semaphore.Acquire(...", beginsRedisWait},
			{"ConnPool.Get", results, "(otelstatsConn *Conn, _ error)"},
			{"ConnPool.Get", bodyStart, "defer p.otelstatsGot(ctx, &otelstatsConn);"},
			{"ConnPool.Get", ifPresent + "atomic.AddUint32(&p.stats.Misses, 1)", holdsRedisDial},
			{"ConnPool.getConn", ifPresent + "atomic.AddUint32(&p.stats.Misses, 1)", holdsRedisDial},
			{"ConnPool.dialConn", bodyStart, dialsForAnyone},
			{"ConnPool.Put", bodyStart, "cn.otelstatsRelease();"},
			{"ConnPool.Remove", bodyStart, "cn.otelstatsRelease();"},
		},
	},
	"github.com/go-redis/redis/internal/pool":    {without: withoutRedis, successor: "go-redis v9"},
	"github.com/go-redis/redis/v7/internal/pool": {without: withoutRedis, successor: "go-redis v9"},
	"github.com/go-redis/redis/v8/internal/pool": {without: withoutRedis, successor: "go-redis v9"},

	"golang.org/x/sync/semaphore": {
		added:   "semaphore.go",
		without: "waits for semaphores are not measured",
		rules: []rule{
			{"Weighted", lastField, "otelstats otelstatsPool"},
			{"NewWeighted", results, "(otelstatsMade *Weighted)"},
			{"NewWeighted", bodyStart, "defer otelstatsInit(&otelstatsMade);"},
			{"Weighted.Acquire", results, "(otelstatsErr error)"},
			{"Weighted.Acquire", "if n > s.size {...", "if n > s.size { call.begin(ctx, s, n) }; {}"},
			{"Weighted.Acquire", bodyStart, "var call otelstatsCall; defer call.end(&otelstatsErr);"},
			{"Weighted.Acquire", "s.cur += n", "{}; s.otelstatsTake(ctx, n)"},
			{"Weighted.Acquire", "elem := s.waiters.PushBack(w)", "{}; call.begin(ctx, s, n)"},
			{"Weighted.Acquire", ifPresent + "s.Release(n)", "call.handBack(ctx, s, n); {}"},
			{"Weighted.TryAcquire", "s.cur += n", "{}; s.otelstatsTake(nil, n)"},
			{"Weighted.Release", bodyStart, "s.otelstats.Release(n);"},
		},
	},

	"golang.org/x/sync/errgroup": {
		added:   "errgroup.go",
		without: "waits for a group's limit are not measured",
		rules: []rule{
			{"Group", lastField, "otelstats *otelstatsPool"},
			{"Group.SetLimit", "g.sem = make(chan token, n)", "{}; g.otelstatsInit()"},
			{"Group.Go", "g.sem <- token{}", "f = g.otelstatsEnter(f)"},
			{"Group.TryGo", "if g.sem != nil {...", "{}; f = g.otelstatsEntered(f)"},
		},
	},

	"golang.org/x/sync/singleflight": {
		added:   "singleflight.go",
		without: "waits for shared calls are not measured",
		rules: []rule{
			{"call", lastField, "otelstats otelstatsFlight"},
			{"Group.Do", "g.m[key] = c", "{}; c.otelstats.lead()"},
			{"Group.DoChan", "g.m[key] = c", "{}; c.otelstats.lead()"},
			{"Group.Do", "c.wg.Wait()", "joined := c.otelstats.join(); {}; joined.End(false)"},
			{"Group.doCall", "c.wg.Done()", "c.otelstats.leader.Release(); {}"},
		},
	},
}

// http2Rules measures the waits for streams under StrictMaxConcurrentRequests. Go 1.26 has HTTP/2 inside
// net/http, with a prefix on each name, and Go 1.27 has it in a package of its own. Each place gets the condition.
func http2Rules(condition, prefix string) []rule {
	const claim = "if cc.strictMaxConcurrentStreams { cc.mu.Lock(); " +
		"cs.otelstats.Claim(cs.ctx, &cc.otelstats, cc.currentRequestCountLocked(), cc.maxConcurrentStreams); " +
		"cc.mu.Unlock() }; {}"
	return []rule{
		{prefix + "ClientConn", condition + "strictMaxConcurrentStreams", "{}; otelstats sync.OtelstatsPool"},
		{prefix + "clientStream", condition + lastField, "otelstats sync.OtelstatsStream"},
		{prefix + "ClientConn.roundTrip", condition + "go cs.doRequest(req, streamf)", claim},
		{prefix + "clientStream.writeRequest", condition + "cc.addStreamLocked(cs)", "{}; cs.otelstats.Open()"},
		{prefix + "clientStream.cleanupWriteRequest", condition + bodyStart, "cs.otelstats.Close();"},
	}
}
