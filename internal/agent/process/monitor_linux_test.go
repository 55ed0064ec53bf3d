package process

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

type proc = fixture.Process

var containerA, containerB = strings.Repeat("a", 64), strings.Repeat("b", 64)

// open returns a Monitor of a fake host. The given attributes are the user's.
func open(t *testing.T, root *fixture.Host, c Config, given ...attribute.KeyValue) *Monitor {
	var err error
	c.Host, err = NewHost(root.Path)
	fixture.Check(t, err)
	m := NewMonitor(c, Output{Losses: &metrics.Losses{Handle: func(err error) { t.Log(err) }}, Given: given})
	t.Cleanup(m.Close)
	return m
}

func value(attrs attribute.Set, key attribute.Key) string {
	v, _ := attrs.Value(key)
	return v.String()
}

// pages returns a line for each service, with its name and each pid's pages of code.
func pages(services []*metrics.Service) (lines []string) {
	for _, s := range services {
		var values []string
		for p := range s.Points.All() {
			if p.Metric == schema.JITUsage {
				values = append(values, fmt.Sprintf("%s=%d", value(p.Attrs, schema.PID), p.Int/4096))
			}
		}
		slices.Sort(values)
		lines = append(lines, strings.Join(append([]string{value(s.Resource, schema.ServiceName)}, values...), " "))
	}
	slices.Sort(lines)
	return lines
}

func deliver(m *Monitor) []string {
	defer m.Delivered()
	return pages(m.Collect())
}

func resources(m *Monitor) (all []string) {
	for _, s := range m.Collect() {
		all = append(all, s.Resource.Encoded(attribute.DefaultEncoder()))
	}
	slices.Sort(all)
	return all
}

var busyHost = []proc{
	{PID: 1, Command: "/sbin/init"},
	{PID: 2, Parent: 1, Command: "python3|/usr/bin/unattended-upgrades"},
	{PID: 3, Parent: 1, Command: "python3|/usr/bin/supervisord", Code: 1},

	{PID: 10, Parent: 3, Command: "python3|/venv/bin/gunicorn|shop:app"},
	{PID: 11, Parent: 10, Command: "python3|/venv/bin/gunicorn|shop:app", ForkOf: 10, Code: 2},
	{PID: 12, Parent: 10, Command: "gunicorn: worker [shop]", Executable: "python3", ForkOf: 10, Code: 3},

	{PID: 20, Parent: 1, Command: "npm start", Executable: "node", Code: 4},
	{PID: 21, Parent: 20, Command: "sh|-c|node web.js"},
	{PID: 22, Parent: 21, Command: "node|web.js", Code: 5},
	{PID: 23, Parent: 22, Command: "java|-jar|helper.jar", Code: 6},
	{PID: 24, Parent: 22, Command: "node|web.js", Code: 7, Environment: []string{"OTEL_SERVICE_NAME=mailer"}},
	{PID: 25, Parent: 22, Command: "node|boxed.js", Code: 8, Cgroup: "0::/docker/" + containerA},

	{PID: 30, Parent: 1, Command: "postgres"},
	{PID: 31, Parent: 30, Command: "postgres: app db idle", Executable: "postgres", ForkOf: 30, Code: 1},
	{PID: 32, Parent: 30, Command: "postgres: app db idle", Executable: "postgres", ForkOf: 30, Code: 1},

	{PID: 40, Parent: 1, Command: "python3|/venv/bin/uvicorn|api:app"},
	{PID: 41, Parent: 40, Command: "python3|-c|from multiprocessing.spawn import spawn_main|--multiprocessing-fork", Code: 9},

	{PID: 50, Parent: 1, Command: "sh|-c|gunicorn shop:app & ruby job.rb"},
	{PID: 51, Parent: 50, Command: "ruby|job.rb"},
	{PID: 60, Parent: 1, Command: "bash|/opt/search/start.sh"},
	{PID: 61, Parent: 60, Command: "java|org.example.Main", Code: 1},
}

func TestDiscovery(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(busyHost...)
	for pattern, want := range map[string][]string{
		"": {
			"api-uvicorn 40=0 41=9", "boxed.js 25=8", "job.rb 51=0", "mailer 24=7", "org.example.Main 61=1",
			"postgres 31=1 32=1", "shop-gunicorn 10=0 11=2 12=3", "supervisord 3=1", "web.js 20=4 22=5 23=6",
		},
		"gunicorn":         {"shop-gunicorn 10=0 11=2 12=3"},
		"gunicorn: worker": {"shop-gunicorn 12=3"},
		"/opt/search":      {"org.example.Main 61=1"},
		"no such thing":    nil,
	} {
		var match *regexp.Regexp
		if pattern != "" {
			match = regexp.MustCompile(pattern)
		}
		m := open(t, root, Config{Match: match})
		fixture.Equal(t, "services for "+pattern, deliver(m), want)
		first := resources(m)
		for range 2 * lazyScans {
			m.sample()
		}
		fixture.Equal(t, "resources later", resources(m), first)
		fixture.Equal(t, "resources of a new monitor", resources(open(t, root, Config{Match: match})), first)
	}
}

func TestAScriptThatNamesItselfIsAService(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(
		proc{PID: 5, Command: "python3|cron.py"},
		proc{PID: 6, Command: "python3|app.py", Environment: []string{"OTEL_SERVICE_NAME=shop"}},
	)
	fixture.Equal(t, "services", deliver(open(t, root, Config{})), []string{"shop 6=0"})
}

func TestWaitsFindPythonWithItsJITOff(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(proc{PID: 5, Command: "python3|threads.py"}, proc{PID: 6, Command: "sleep|9"})
	fixture.Equal(t, "services", deliver(open(t, root, Config{Waits: true})), []string{"threads.py 5=0"})
}

func TestUnrelatedProgramsHaveDifferentNames(t *testing.T) {
	for _, c := range []struct{ command, directory, want string }{
		{"python3|/venv/bin/gunicorn|-w|2|--preload|shop:app", "/", "shop-gunicorn"},
		{"python3|-m|gunicorn|admin.wsgi:application|--bind|s3cret:http", "/", "admin-gunicorn"},
		{"python3|/venv/bin/gunicorn|shop:create_app(key='s3cret')", "/", "shop-gunicorn"},
		{"python3|/venv/bin/gunicorn|--key|secret:value|-c|conf.py", "/srv/billing", "billing-gunicorn"},
		{"python3|/venv/bin/uvicorn|app.main:app", "/srv/search", "search-uvicorn"},
		{"python3|/venv/bin/celery|--broker|amqp://u:s3cret@h|-A|mail|worker", "/", "mail-celery"},
		{"node|server.js", "/srv/shop", "shop-server.js"},
		{"node|/srv/admin/releases/20260101/dist/server.js", "/", "admin-server.js"},
		{"node|dist/index.js|--token|secret", "/app", "cart-index.js"},
		{"node|server.js", "/tmp/9f86d081884c", "server.js"},
		{"node|checkout.js", "/srv/shop", "checkout.js"},
		{"ruby|bin/rails|server", "/var/www/blog/current", "blog-rails"},
	} {
		root := fixture.NewHost(t, "one")
		root.Put(proc{PID: 5, Command: c.command, Directory: c.directory, Code: 1})
		fixture.Write(t, filepath.Join(root.Dir(5), "root/app/package.json"), []byte(`{"name": "@acme/cart"}`))
		fixture.Equal(t, c.command, deliver(open(t, root, Config{})), []string{c.want + " 5=1"})

		given := Config{PIDs: []int{5}}
		given.SoleName, _, _ = strings.Cut(c.command, "|")
		fixture.Equal(t, c.command+" by its pid", deliver(open(t, root, given)), []string{c.want + " 5=1"})
	}
}

func TestUsageHasOneSource(t *testing.T) {
	var e seriesSet
	in := &service{}
	collect := func(own ...runtimes.Value) (values []string) {
		jit := runtimes.Reading{Source: "own", Committed: 8, Values: own}
		e.update([]*snapshot{{service: in, runtime: runtimes.Unknown, hasJIT: true, isMeasured: true, jit: jit}})
		for p := range e.collect()[0].Points.All() {
			if p.Metric != schema.JITProcesses {
				name := strings.TrimPrefix(p.Metric.Name, "jit.memory.")
				values = append(values, fmt.Sprint(name, " ", value(p.Attrs, schema.JITSource), " ", p.Int))
			}
		}
		slices.Sort(values)
		return values
	}
	const committed = "committed procmaps 8"
	own := runtimes.Value{Metric: schema.JITUsage, Value: 5}
	fixture.Equal(t, "the mappings alone", collect(), []string{committed, "usage procmaps 8"})
	e.delivered()
	for range 2 {
		fixture.Equal(t, "a source comes", collect(own), []string{committed, "usage own 5", "usage procmaps 0"})
	}
	e.delivered()
	fixture.Equal(t, "the zero has arrived", collect(own), []string{committed, "usage own 5"})
	e.delivered()
	fixture.Equal(t, "the source goes", collect(), []string{committed, "usage own 0", "usage procmaps 8"})
}

func TestEveryProcessOfAMassExitGetsItsZero(t *testing.T) {
	const workers = spareEndings + 100
	root := fixture.NewHost(t, "one")
	var pids []int
	for pid := 10; pid < 10+workers; pid++ {
		root.Put(proc{PID: pid, Command: "node|a.js", Code: 1})
		pids = append(pids, pid)
	}
	m := open(t, root, Config{})
	deliver(m)
	root.End(pids...)
	fixture.Equal(t, "zeros", strings.Count(fmt.Sprint(deliver(m)), "=0"), workers)
}

func TestThePatternDoesNotFindItsOwnCommandLine(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(
		proc{PID: 1, Command: "python3|drive.py|--match|puma", Code: 1},
		proc{PID: 2, Parent: 1, Command: "otelstats-v2|attach|--match|puma"},
		proc{PID: 3, Parent: 1, Command: "node|web.js", Code: 1},
	)
	fixture.Check(t, os.Symlink("2", filepath.Join(root.Path, "proc/self")))
	fixture.Equal(t, "matching", deliver(open(t, root, Config{Match: regexp.MustCompile("puma")})), nil)
	fixture.Equal(t, "all", deliver(open(t, root, Config{})), []string{"drive.py 1=1", "web.js 3=1"})
}

func TestAProgramUnderRunCountsOnce(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(
		proc{PID: 10, Command: "npm start", Executable: "node", Code: 1},
		proc{PID: 11, Parent: 10, Command: "otelstats|run|node|web.js"},
		proc{PID: 12, Parent: 11, Command: "node|web.js", Code: 2},
	)
	fixture.Equal(t, "if run only reports", deliver(open(t, root, Config{})), []string{"web.js 10=1 12=2"})
	mark := "7f0000000000-7f0000001000 rw-s 00000000 00:01 9 /memfd:" + exportMark + " (deleted)\n"
	fixture.Write(t, filepath.Join(root.Dir(11), "maps"), []byte(mark))
	fixture.Equal(t, "if run exports", deliver(open(t, root, Config{})), []string{"npm 10=1"})
}

func TestTheLastLoggedProblemAnnouncesTheLimit(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(proc{PID: 5, Command: "node|a.js", Code: 1})
	m := open(t, root, Config{})
	m.sample()
	var logged []string
	m.output.Losses.Handle = func(err error) { logged = append(logged, err.Error()) }
	for i := range 2 * maxProblems {
		m.journal.reportProblem(m.members[0], new(runtimes.Reading), &runtimes.Reading{Problem: fmt.Errorf("problem %d", i)})
	}
	m.journal.report("queue_full", errEndingsLost)
	fixture.Equal(t, "the last warnings", logged[maxProblems-1:],
		[]string{"in node (pid 5), problem 31 (further problems are only counted)", errEndingsLost.Error()})
}

func TestAProblemCountsOnlyForAProgramThatStillRuns(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(proc{PID: 5, Command: "node|a.js", Code: 1})
	stat := root.Dir(5) + "/stat"
	upToStack := strings.TrimSuffix(string(fixture.Read(t, stat)), "5 0\n")
	m := open(t, root, Config{})
	m.sample()
	p, warnings := m.table.byPID[5], 0
	m.output.Losses.Handle = func(error) { warnings++ }
	for _, step := range []struct {
		what              string
		atScan, afterRead string // the address of the stack
		warnings          int
	}{
		{"a program frees its memory while it is read", "5", "0", 0},
		{"another calls exec while it is read", "77", "88", 0},
		{"the next has the same problem, and keeps running", "88", "88", 1},
	} {
		fixture.Write(t, stat, []byte(upToStack+step.atScan+" 0\n"))
		m.table.keepFresh(p)
		_, _, err := m.table.scan()
		fixture.Check(t, err)
		m.read(p, time.Now())
		fixture.Write(t, stat, []byte(upToStack+step.afterRead+" 0\n"))
		p.reading.Problem = peek.ErrUnknownLayout
		m.snapshot(p, p.latest.service)
		fixture.Equal(t, step.what, warnings, step.warnings)
	}
}

func TestAStartingRuntimeIsExportedOnceItHasItsVersion(t *testing.T) {
	const justNow = 99_999 // in ticks since the boot
	root := fixture.NewHost(t, "one")
	julia := proc{PID: 5, Start: justNow, Command: "julia|a.jl", Code: 1}
	root.Put(julia, proc{PID: 6, Start: justNow, Command: "node|b.js", Code: 1})
	m := open(t, root, Config{})
	versions := func() (all []string) {
		m.sample()
		for _, s := range m.Collect() {
			version, _ := s.Resource.Value(schema.RuntimeVersion)
			all = append(all, value(s.Resource, schema.ServiceName)+" "+version.AsString())
		}
		slices.Sort(all)
		return all
	}
	fixture.Equal(t, "at first", len(versions()), 0)

	root.Put(julia)
	fixture.Write(t, root.Dir(5)+"/maps", []byte("100000-101000 r-xp 00000000 08:01 7 /lib/libjulia.so.1.12.1\n"))
	fixture.Equal(t, "once a library is loaded", versions(), []string{"a.jl 1.12.1"})

	m.table.byPID[6].Started = time.Now().Add(-time.Minute)
	fixture.Equal(t, "when no version comes", versions(), []string{"a.jl 1.12.1", "b.js "})
}

func TestEvictionKeepsTheLongestWaits(t *testing.T) {
	j := newJournal(nil, nil)
	for pid := 1; pid <= 2*maxRecords+1; pid++ {
		s := &snapshot{identity: identity{pid: pid}, service: new(service), runtime: runtimes.Unknown}
		s.waits.Add(schema.SampledWaitTime, float64(pid))
		j.record(new(snapshot), s)
	}
	fixture.Equal(t, "dropped records", j.dropped, maxRecords)
	for _, r := range j.records {
		if r.PID <= maxRecords {
			t.Fatalf("the record with %d s of waits was kept", r.PID)
		}
	}
}

func TestProcessesAreFoundLater(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(proc{PID: 5, Command: "sh|wait-for-db.sh"}, proc{PID: 6, Command: "python3|cold.py"})
	m := open(t, root, Config{})
	fixture.Equal(t, "at first", deliver(m), nil)

	root.Put(proc{PID: 6, Command: "python3|cold.py", Code: 1}, proc{PID: 7, Command: "sh|start.sh"})
	fixture.Equal(t, "a JIT that has begun", deliver(m), []string{"cold.py 6=1"})
	root.Put(proc{PID: 7, Command: "node|new.js", Code: 2}, proc{PID: 5, Command: "node|old.js", Code: 3})
	fixture.Contains(t, fmt.Sprint(deliver(m)), "new.js 7=2")
	for range lazyScans {
		m.sample()
	}
	fixture.Equal(t, "after an old shell's exec", deliver(m), []string{"cold.py 6=1", "new.js 7=2", "old.js 5=3"})

	m.table.byPID[7].isSettled = true
	root.Put(proc{PID: 7, Command: "api", Executable: "node", Code: 2})
	for range idleSamples {
		m.sample()
	}
	fixture.Equal(t, "after a late title", deliver(m), []string{"api 7=2", "cold.py 6=1", "new.js 7=0", "old.js 5=3"})
}

func TestEndsAreSentUntilTheyArrive(t *testing.T) {
	root := fixture.NewHost(t, "one")
	worker := func(pid, start int) proc {
		return proc{PID: pid, Parent: 10, Start: start, Command: "python3|app.py", ForkOf: 10, Code: 2}
	}
	root.Put(proc{PID: 10, Command: "python3|app.py", Code: 1}, worker(11, 11), worker(12, 12))
	m := open(t, root, Config{})
	deliver(m)

	root.End(11)
	root.Put(worker(12, 500), worker(13, 501))
	recycled := []string{"app.py 10=1 11=0 12=2 13=2"}
	fixture.Equal(t, "an export that fails", pages(m.Collect()), recycled)
	fixture.Equal(t, "the next", deliver(m), recycled)
	fixture.Equal(t, "after that", deliver(m), []string{"app.py 10=1 12=2 13=2"})

	root.End(10, 12, 13)
	root.Put(proc{PID: 10, Start: 600, Command: "python3|app.py", Code: 5})
	services := m.Collect()
	fixture.Equal(t, "a restart", pages(services), []string{"app.py 10=0 12=0 13=0", "app.py 10=5"})
	var counts []int64
	for _, s := range services {
		for p := range s.Points.All() {
			if p.Metric == schema.JITProcesses {
				counts = append(counts, p.Int)
			}
		}
	}
	slices.Sort(counts)
	fixture.Equal(t, "processes", counts, []int64{0, 1})
	m.Delivered()

	root.Put(proc{PID: 10, Start: 600, Command: "sleep|100"})
	fixture.Equal(t, "an exec", deliver(m), []string{"app.py 10=0"})
	fixture.Equal(t, "at last", deliver(m), nil)
}

func TestResource(t *testing.T) {
	one, two := fixture.NewHost(t, "one"), fixture.NewHost(t, "two")
	p := proc{PID: 7, Command: "node|--title|s3cret|web.js|--token=s3cret", Code: 1, Cgroup: "0::/docker/" + containerB, Environment: []string{
		"PASSWORD=s3cret", "NOT_OTEL_SERVICE_NAME=s3cret", "OTEL_EXPORTER_OTLP_HEADERS=key=s3cret",
		"OTEL_RESOURCE_ATTRIBUTES=service.name=shop, team=a%20b,broken,stage=theirs",
	}}
	one.Put(p)
	two.Put(p)
	given := []attribute.KeyValue{attribute.String("stage", "ours"), schema.ServiceInstance.String("for all")}
	got := open(t, one, Config{}, given...).Collect()[0].Resource
	instance := value(got, schema.ServiceInstance)
	fixture.Equal(t, "resource", got.Encoded(attribute.DefaultEncoder()),
		"container.id="+containerB+",host.name=one,process.runtime.name=nodejs,service.instance.id="+instance+",service.name=shop,stage=ours,team=a b")
	if other := value(open(t, two, Config{}).Collect()[0].Resource, schema.ServiceInstance); len(instance) != 36 || other == instance {
		t.Errorf("the instances on two hosts are %q and %q", instance, other)
	}
}

func TestNamesOfGivenProcesses(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(busyHost...)
	for _, c := range []struct {
		pids        []int
		sole, given string
		want        []string
	}{
		{[]int{10}, "python3", "", []string{"shop-gunicorn 10=0 11=2 12=3"}},
		{[]int{24}, "node", "", []string{"mailer 24=7"}},
		{[]int{24}, "node", "mine", []string{"mine 24=7"}},
		{[]int{21}, "sh", "", []string{"boxed.js 25=8", "mailer 24=7", "web.js 22=5 23=6"}},
		{[]int{50}, "sh", "", []string{"job.rb 51=0"}},
		{[]int{60}, "docker-entrypoint.sh", "", []string{"org.example.Main 61=1"}},
		{[]int{11, 10, 61}, "", "", []string{"org.example.Main 61=1", "shop-gunicorn 10=0 11=2 12=3"}},
		{[]int{51, 61}, "", "mine", []string{"mine 51=0", "mine 61=1"}},
	} {
		var given []attribute.KeyValue
		if c.given != "" {
			given = []attribute.KeyValue{schema.ServiceName.String(c.given)}
		}
		fixture.Equal(t, fmt.Sprint(c), deliver(open(t, root, Config{PIDs: c.pids, SoleName: c.sole}, given...)), c.want)
	}
}

func TestFamily(t *testing.T) {
	root := fixture.NewHost(t, "one")
	node := func(pid, parent, start int) proc {
		return proc{PID: pid, Parent: parent, Start: start, Command: "node|a.js", Code: 1}
	}
	root.Put(node(10, 1, 100), node(11, 10, 101), node(5, 11, 102), node(20, 1, 50))
	m := open(t, root, Config{PIDs: []int{10}})
	fixture.Equal(t, "descendants", deliver(m), []string{"a.js 10=1 11=1 5=1"})

	root.Put(node(5, 1, 102), node(11, 1, 200))
	fixture.Equal(t, "an orphan stays, and a pid's next owner does not", deliver(m), []string{"a.js 10=1 11=0 5=1"})

	root.Put(node(20, 10, 300))
	for range lazyScans {
		m.sample()
	}
	fixture.Equal(t, "a stranger's pid passes to a child", deliver(m), []string{"a.js 10=1 20=1 5=1"})
}

func TestAWorkerIsSentAfterItsEndOnlyIfItNeverWas(t *testing.T) {
	root := fixture.NewHost(t, "one")
	ruby := func(pid, parent int) proc { return proc{PID: pid, Parent: parent, Command: "ruby|a.rb", Code: 1} }
	root.Put(ruby(10, 1), ruby(11, 10))
	m := open(t, root, Config{PIDs: []int{10}})
	deliver(m)
	root.Put(ruby(12, 10))
	m.sample()
	root.End(11, 12)
	fixture.Equal(t, "the next export", deliver(m), []string{"a.rb 10=1 11=0 12=1"})
	fixture.Equal(t, "the one after", deliver(m), []string{"a.rb 10=1 12=0"})
}

func TestOnlyABriefProgramKeepsItsLastValue(t *testing.T) {
	for age, want := range map[time.Duration]string{0: "a.rb 10=3", briefLife: "a.rb 10=0"} {
		root := fixture.NewHost(t, "one")
		root.Put(proc{PID: 10, Command: "ruby|a.rb", Code: 3})
		m := open(t, root, Config{PIDs: []int{10}})
		m.sample()
		m.table.byPID[10].found = time.Now().Add(-age)
		root.End(10)
		m.Finish()
		fixture.Equal(t, fmt.Sprint("after ", age), deliver(m), []string{want})
	}
}

func TestPerfMapStaysInsideTheRoot(t *testing.T) {
	root := fixture.NewHost(t, "one")
	root.Put(proc{PID: 10, Command: "node|a.js", Code: 1})
	m := open(t, root, Config{PIDs: []int{10}})
	sizes := func() (sum int64) {
		for _, c := range m.Collect()[0].Counted {
			sum += c.Sum
		}
		return sum
	}
	tmp := filepath.Join(root.Dir(10), "root/tmp")
	path := filepath.Join(tmp, "perf-10.map")
	outside := fixture.Write(t, filepath.Join(t.TempDir(), "perf-10.map"), []byte("a0000 1000 outside\n"))
	for what, plant := range map[string]func() error{
		"a link":             func() error { return os.Symlink(outside, path) },
		"a pipe":             func() error { return syscall.Mkfifo(path, 0o600) },
		"a directory":        func() error { return os.CopyFS(path, os.DirFS(filepath.Dir(outside))) },
		"a linked directory": func() error { os.Remove(tmp); return os.Symlink(filepath.Dir(outside), tmp) },
		"an earlier pid's": func() error {
			return os.Chtimes(fixture.Write(t, path, []byte("a0000 1 a\n")), time.Time{}, time.Unix(1, 0))
		},
		"half of its first": func() error { return os.WriteFile(path, []byte("a0000 1"), 0o600) },
	} {
		fixture.Check(t, plant())
		fixture.Equal(t, what, sizes(), 0)
		fixture.Check(t, os.RemoveAll(tmp))
		fixture.Check(t, os.Mkdir(tmp, 0o700))
	}

	long := "b0000 1 " + strings.Repeat("x", 2*perfChunk) + "\n"
	for _, step := range []struct {
		content string
		want    int64
	}{
		{"a0000 10 a\nb0000 2", 0x10},
		{"a0000 10 a\nb0000 20 b\nnonsense\n", 0x30},
		{"c0000 40 c\n", 0x40},
		{"c0000 40 c\n" + long + "d0000 80 d\n", 0xc1},
	} {
		fixture.Write(t, path, []byte(step.content))
		// On a slow machine, a large map takes several samples.
		fixture.Eventually(t, fmt.Sprintf("%d bytes for %.40q", step.want, step.content), func() bool { return sizes() == step.want })
	}
	fixture.Check(t, os.Remove(path))
	fixture.Check(t, os.Symlink(outside, path))
	fixture.Equal(t, "replaced by a link", sizes(), 0xc1)
}
