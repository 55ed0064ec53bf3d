package process

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/catalog"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// commandLines gives the program for an executable and its arguments. No secret may be taken for one.
var commandLines = map[string]string{
	"python3.14: python3|-u|-X|perf|/srv/app.py|s3cret":                   "app.py",
	"python3.14: /venv/bin/python|/venv/bin/gunicorn|-w|2|shop:app":       "gunicorn",
	"python3.14: python3|-m|http.server":                                  "http.server",
	"python3.14: python3|-umcelery|worker":                                "celery",
	"python3.14: python3|-uc|s3cret":                                      "",
	"python3.14: python3|-|s3cret":                                        "",
	"python3.14: python3|-W|s3cret":                                       "",
	"python3.14: gunicorn: master [shop:app]":                             "gunicorn",
	"python3.14: [celeryd: celery@host:MainProcess] -active-":             "celeryd",
	"python3.14: token=s3cret":                                            "",
	"ruby: puma 6.4.2 (tcp://0.0.0.0:3000) [shop]":                        "puma",
	"ruby: ruby|--yjit|-I|lib|bin/rails|server":                           "rails",
	"ruby: ruby|--yjit|bin/rails|server":                                  "rails",
	"ruby: ruby|-Ue|s3cret":                                               "",
	"ruby: ruby|-0777ne|load 'lib/s3cret.rb":                              "",
	"ruby: ruby|-w|-W0|job":                                               "job",
	"julia: julia|-ie|s3cret":                                             "",
	"node: postgres://app:pw@db/s3cret worker":                            "",
	"ruby: ruby|--yjit|-e|s3cret":                                         "",
	"node: node|--max-old-space-size=512|-r|./tracing.js|dist/web.mjs":    "web.mjs",
	"node: node|--inspect|web.js":                                         "web.js",
	"node: node|--unknown|s3cret|web.js":                                  "",
	"node: node|--eval=s3cret|s3cret":                                     "",
	"node: node /srv/web.js":                                              "web.js",
	"node: /opt/My App/node|web.js":                                       "web.js",
	"java: java|-Xmx1g|-Dpassword=s3cret|-jar|/opt/shop-1.2.jar|s3cret":   "shop-1.2.jar",
	"java: java|-cp|a.jar:b.jar|--add-opens|java.base/x=ALL|kafka.Kafka":  "kafka.Kafka",
	"java: java|--enable-preview|Main|s3cret":                             "Main",
	"java: java|-p|mods|-m|shop/org.example.Shop":                         "org.example.Shop",
	"java: java|@arguments|s3cret":                                        "",
	"dotnet: dotnet|exec|--depsfile|a.json|Shop.dll":                      "Shop.dll",
	"julia: julia|-t|4|--project=.|solve.jl":                              "solve.jl",
	"luajit: luajit|-j|on|main.lua":                                       "main.lua",
	"beam.smp: /usr/lib/erlang/erts-16/bin/beam.smp|--|-setcookie|s3cret": "",
	"uwsgi: /usr/bin/uwsgi|s3cret":                                        "",
}

func TestProgram(t *testing.T) {
	for line, want := range commandLines {
		executable, args, _ := strings.Cut(line, ": ")
		program, _ := catalog.Recognize(executable, nil).ProgramIn(strings.Split(args, "|"), executable)
		fixture.Equal(t, line, program, want)
	}
}

func TestContainer(t *testing.T) {
	id, outer := strings.Repeat("0123abcd", 8), strings.Repeat("f", 64)
	const pod = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod2c48913c_b29f_11e7_9350_020968147796.slice"
	for path, isContainer := range map[string]bool{
		"/docker/ID":                      true,
		"/system.slice/docker-ID.scope":   true,
		"/docker/" + outer + "/docker/ID": true,
		"/kubepods/besteffort/pod2c48913c-b29f-11e7-9350-020968147796/ID":           true,
		"/kubepods/burstable/pod2c48913c/crio-ID":                                   true,
		"/../../pod2c48913c/ID":                                                     true,
		pod + "/cri-containerd-ID.scope":                                            true,
		pod + "/crio-ID.scope/container":                                            true,
		"/system.slice/containerd.service/kubepods-pod2c48.slice:cri-containerd:ID": true,
		"/machine.slice/libpod-ID.scope":                                            true,
		pod + "/crio-conmon-ID.scope":                                               false,
		"/system.slice/var-lib-docker-overlay2-ID-merged.mount":                     false,
		"/system.slice/docker.service":                                              false,
		pod:                                                                         false,
	} {
		want := map[bool]string{true: id}[isContainer]
		fixture.Equal(t, path, containerIn([]string{"/", strings.ReplaceAll(path, "ID", id)}), want)
	}
}

func TestStatus(t *testing.T) {
	const line = "42 (a) R (b) S 7 42 42 0 -1 4194368 120 0 3 0 1 2 0 0 20 0 1 0 9000 8192000 250 18446744073709551615 1 2 140720 0 0\n"
	got, err := parseStatus([]byte(line))
	fixture.Check(t, err)
	fixture.Equal(t, "status", got, status{
		identity: identity{start: 9000}, parent: 7, threads: 1, cpu: 3, forked: true, stack: 140720,
		activity: activity{120, 3, 8192000, 250},
	})
	if _, err := parseStatus([]byte(line[:50])); err == nil {
		t.Error("a line that is truncated was read")
	}
}

// FuzzDescription gives the same bytes to each parser of what a process exposes about itself.
func FuzzDescription(f *testing.F) {
	for line := range commandLines {
		f.Add(line)
	}
	f.Add("OTEL_RESOURCE_ATTRIBUTES=a=%ff,b=,=c|OTEL_SERVICE_NAME=\xff")
	f.Fuzz(func(t *testing.T, line string) {
		executable, rest, _ := strings.Cut(line, ": ")
		if program, _ := catalog.Recognize(executable, nil).ProgramIn(strings.Split(rest, "|"), executable); !strings.Contains(rest, program) {
			t.Errorf("the program is %q", program)
		}
		given := resourceIn(strings.Split(line, "|"))
		for _, kv := range given.ToSlice() {
			if value := kv.Value.AsString(); !kv.Valid() || !utf8.ValidString(string(kv.Key)+value) || len(value) > text.MaxName {
				t.Errorf("an attribute is %v", kv)
			}
		}
		if _, err := parseStatus([]byte(line)); err == nil && len(strings.Fields(line)) < 20 {
			t.Error("too few fields gave a status")
		}
	})
}
