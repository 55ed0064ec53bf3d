package gobuild

// schedulerPatch gives each goroutine under a sampled span a clock, and detects work that passes between goroutines.
// See added/clock.go and added/handoff.go.
var schedulerPatch = patch{
	added:   "clock.go clock_block.go clock_conn.go clock_GOOS.go handoff.go",
	without: "spans have no request time attributes",
	rules: []rule{
		{"g", lastField, "; otelstatsClock *otelstatsClock; otelstats otelstatsGoroutine"},
		{"m", lastField, "otelstats otelstatsThread"},
		{"p", lastField, "otelstatsSpares otelstatsSpares"},

		// A goroutine's start and end.
		{"newproc1", "newg.labels = mp.curg.labels",
			"{}; if mp.curg.otelstatsClock != nil && !parked { otelstatsInherit(newg, mp.curg) }"},
		{"gdestroy", bodyStart, "otelstatsRetire(gp);"},

		// Its states. System calls and preemption for the collector bypass casgstatus.
		{"casgstatus", "if gp.bubble != nil {...",
			"if gp.otelstatsClock != nil { otelstatsStatus(gp, oldval, newval) }; {}"},
		{"execute", "casgstatus(gp, _Grunnable, _Grunning)",
			"{}; if gp.otelstatsClock != nil || gp.otelstats.queued.isOpen() { " +
				"otelstatsExecute(gp, inheritTime) }; mp.otelstats.parkedAt = 0"},
		{"stopm", bodyStart, "getg().m.otelstats.parkedAt = 0;"},
		{"reentersyscall", "gp.m.locks++", "{}; if gp.otelstatsClock != nil { systemstack(otelstatsEnterSyscall) }"},
		{"entersyscallblock", "gp.m.locks++", "{}; if gp.otelstatsClock != nil { systemstack(otelstatsEnterSyscall) }"},
		{"exitsyscall", "pp.syscalltick++", "{}; if gp.otelstatsClock != nil { systemstack(otelstatsExitSyscall) }"},
		{"preemptPark", "casGToPreemptScan(...", "if gp.otelstatsClock != nil { otelstatsSuspend(gp) }; {}"},
		{"timer.unlockAndRun", "f(arg, seq, delay)",
			"getg().m.otelstats.timerDelay = max(delay, 1); {}; getg().m.otelstats.timerDelay = 0"},

		// The runnable time of a connection's reader and writer.
		{"pollDesc", lastField, "otelstatsWriteDelay int64"},
		{"poll_runtime_pollOpen", "pd.fd = fd", "{}; pd.otelstatsWriteDelay = 0"},
		{"netpollready", "toRun.push(rg)", "otelstatsPolled(rg, pd); {}"},
		{"netpollready", "toRun.push(wg)", "otelstatsEnqueued(wg); {}"},
		{"poll_runtime_pollReset", bodyStart, "if mode == 'w' && getg().otelstats.hasYielded { otelstatsWrite(pd) };"},
		{"gosched_m", bodyStart, "otelstatsYield(gp);"},
		{"ready", "casgstatus(gp, _Gwaiting, _Grunnable)",
			"if otelstatsDelaysRequest(gp, mp.curg) { otelstatsEnqueued(gp) }; {}"},

		// A coroutine runs in its caller's place, and so on its caller's clock.
		{"coroswitch_m", "mp := gp.m", "{}; clock := gp.otelstatsClock; gp.otelstatsClock = nil"},
		{"coroswitch_m", "gogo(&gnext.sched)", "gnext.otelstatsClock = clock; {}"},

		// Pauses of the whole process.
		{"stopTheWorldWithSema", "sched.gcwaiting.Store(true)", "otelstatsPauses.Add(1 - 2*start); {}"},
		{"startTheWorldWithSema", "sched.gcwaiting.Store(false)", "otelstatsPauses.Add(2*nanotime() - 1); {}"},

		// Allocated bytes.
		{"mcache", lastField, "otelstatsBase int64"},
		{"profilealloc", "c.nextSample = nextSample()",
			"c.otelstatsBase -= c.nextSample; {}; c.otelstatsBase += c.nextSample"},

		// Work that passes between goroutines. A buffered channel of empty values holds tokens, and no jobs.
		{"hchan", "elemsize", "{}; otelstats otelstatsSenders"},
		{"newproc", bodyStart, countHandoff},
		{"chansend", bodyStart, "if getg().otelstatsSpan != nil { otelstatsSend(c) };"},
		{"chanrecv", bodyStart, "if getg().otelstatsSpan != nil { otelstatsReceive(c) };"},
		{"selectgo", "scases := ...", "{}; if getg().otelstatsSpan != nil { otelstatsSelect(scases, nsends) }"},
		{"send", "goready(gp, skip+1)", "if gp.otelstatsSpan != getg().otelstatsSpan && gp.otelstatsSpan != nil && " +
			"(c.elemsize != 0 || c.dataqsiz == 0) { otelstatsWake(gp, c.otelstats.kind() == otelstatsSharedJobs) }; {}"},
		{"notifyListNotifyOne", bodyStart, countHandoff},
		{"notifyListNotifyAll", bodyStart, countHandoff},
		{"notifyListNotifyOne", "readyWithTime(s, 4)", wakeByCond},
		{"notifyListNotifyAll", "readyWithTime(s, 4)", wakeByCond},
	},
}

const (
	countHandoff = "getg().otelstats.handoffs++;"
	wakeByCond   = "if s.g.otelstatsSpan != nil { otelstatsWake(s.g, false) }; {}"
)
