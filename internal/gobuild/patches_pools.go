package gobuild

// poolPatches holds the patches of the packages whose pools are measured.
// Their added files reach the engine through added/sync_pools.go.
var poolPatches = map[string]patch{
	"database/sql": {
		added:   "sql.go",
		without: "waits for database connections are not measured",
		rules: []rule{
			{"DB", lastField, "otelstats otelstatsPool"},
			{"driverConn", lastField, "otelstats otelstatsHold"},
			{"OpenDB", "return db", "db.otelstatsInit(); {}"},
			{"DB.conn", results, "(otelstatsConn *driverConn, otelstatsErr error)"},
			{"DB.conn", bodyStart, "var call otelstatsCall; defer call.end(ctx, db, &otelstatsConn, &otelstatsErr);"},
			{"DB.conn", "lifetime := db.maxLifetime", "{}; call.limit = db.maxOpen"},
			{"DB.conn", "waitStart := ...", "{}; call.begin(ctx, db)"},
			{"DB.putConn", bodyStart, "dc.otelstats.Release();"},
		},
	},

	"net/http": {
		added:   "http.go",
		without: "waits for HTTP connections are not measured",
		rules: []rule{
			{"Transport", lastField, "otelstats otelstatsHosts"},
			{"transportRequest", lastField, "otelstats *otelstatsRequest"},
			{"wantConn", lastField, "otelstats *otelstatsRequest"},
			{"Transport.roundTrip", "cancel = t.prepareTransportCancel(...",
				"{}; followed, cancel := t.otelstatsFollow(ctx, cancel)"},
			{"Transport.roundTrip", "pconn, err := t.getConn(treq, cm)",
				"treq.otelstats = followed; {}; followed.got(pconn, err)"},
			{"Transport.getConn", "if delivered := t.queueForIdleConn(w); ...", "{}; w.otelstats.proceed()"},
			{"Transport.getConn", "w := &wantConn{...", "{}; w.otelstats = treq.otelstats; w.otelstats.want(w.key)"},
			{"Transport.queueForDial", "q.pushBack(w)", "{}; w.otelstats.queue()"},
			{"Transport.decConnsPerHost", "t.startDialConnForLocked(w)", "w.otelstats.admit(); {}"},
		},
	},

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
			{"Pool.TryAcquire", results, "(otelstatsRes *Resource[T], _ error)"},
			{"Pool.TryAcquire", bodyStart, "defer new(otelstatsCall[T]).end(ctx, p, &otelstatsRes);"},
			{"Pool.releaseAcquiredResource", bodyStart, "res.otelstats.Release();"},
			{"Pool.destroyAcquiredResource", bodyStart, "defer res.otelstats.Release();"},
			{"Pool.hijackAcquiredResource", bodyStart, "res.otelstats.Release();"},
		},
	},

	"golang.org/x/sync/semaphore": {
		added:   "semaphore.go",
		without: "waits for semaphores are not measured",
		rules: []rule{
			{"Weighted", lastField, "otelstats otelstatsPool"},
			{"NewWeighted", results, "(otelstatsMade *Weighted)"},
			{"NewWeighted", bodyStart, "defer otelstatsInit(&otelstatsMade);"},
			{"Weighted.Acquire", results, "(otelstatsErr error)"},
			{"Weighted.Acquire", "if n > s.size {...", "if n > s.size { call.begin(ctx, s, n) }; {}"},
			{"Weighted.Acquire", bodyStart, "var call otelstatsCall; defer call.end(ctx, s, n, &otelstatsErr);"},
			{"Weighted.Acquire", "elem := s.waiters.PushBack(w)", "{}; call.begin(ctx, s, n)"},
			{"Weighted.Acquire", ifPresent + "s.Release(n)", "call.handBack(ctx, s, n); {}"},
			{"Weighted.TryAcquire", "return success", "s.otelstatsTried(n, success); {}"},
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
