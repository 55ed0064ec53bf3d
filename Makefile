# make agent      bin/agent/otelstats-agent, a Collector with the receiver
# make test       the library, the command, the receiver, otelwazero and an instrumented program, with nothing but Go
# make test-more  the race detector, the next Go, 32 bits, and the example and the command with a real Collector
# make e2e        Prometheus, Jaeger, real runtimes, instrumented builds of real programs, and installing
# make compat     rare build modes, other projects' test suites in instrumented builds, and all tests under the next Go
# make runtimes   install those runtimes, with micromamba
# make backends   build Prometheus and Jaeger
# make stack      keep the Collector, Prometheus, Jaeger and the example running, without Docker
# make lint       golangci-lint and go vet, for Linux, macOS and Windows
# make bench      ratios to the peers
# make soak       ten minutes of load, and the overhead of monitoring processes
# make fuzz       every parser, for FUZZTIME each
# make generate   rewrite the files that tests compare with
# make pin        make the receiver and otelwazero require this commit of the root module, for builds outside the checkout
# make dist       release archives

MODULE  := github.com/otelstatsgo/otelstats-go
MODULES := . otelstatsreceiver otelwazero examples/collector e2e benchmarks
# Users import these modules, so each requires a commit of the root module.
PINNED := otelstatsreceiver otelwazero
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
FUZZTIME ?= 30s
ROUNDS ?= 20
BUILD_ROUNDS ?= 3
BENCH ?=
SOAK ?= 10m
NEXT_GO ?= go1.27.0
# otelwazero requires the oldest wazero that it supports, and is tested with this one too.
NEWEST_WAZERO ?= v1.12.0
export OTELSTATS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/otelstats

# The race detector needs cgo.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

# "make lint" vets. Many tests spend their time waiting, so more packages run at once than a small machine has cores.
TEST := test -vet=off -p 4 -timeout 20m
E2E  := go -C e2e test -vet=off -p 4 -timeout 60m -count 1

# These are tested again in an instrumented build, which compiles all that they import again. So they link no exporter.
INSTRUMENTED := ./internal/plugin/wait/mutex ./lockwait ./internal/plugin/goruntime ./internal/plugin/requesttime

.PHONY: agent pin test test-more e2e compat runtimes backends stack lint bench soak fuzz generate dist

.DEFAULT_GOAL := test

# The manifest names the published modules. Its copy has this checkout in their place.
agent:
	mkdir -p bin
	{ cat deploy/manifest.yaml; printf 'replaces:\n  - $(MODULE) => ../..\n  - $(MODULE)/otelstatsreceiver => ../../otelstatsreceiver\n'; } |\
		sed -e 's/otelstatsreceiver main$$/otelstatsreceiver v0.0.0/' -e 's|output_path: |&bin/|' > bin/manifest.yaml
	go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config bin/manifest.yaml

pin:
	set -e; commit=$$(TZ=UTC git show --no-patch --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h); \
	for m in $(PINNED); do go -C $$m mod edit -require $(MODULE)@$$commit; done

# The first two lines fill the cache. Otherwise the tests that build programs compile the same packages side by side.
test:
	go build -o bin/ ./cmd/otelstats
	EXPECT_HOOK=1 bin/otelstats go $(TEST) $(INSTRUMENTED)
	go $(TEST) ./...
	go -C otelstatsreceiver $(TEST) ./...
	go -C otelwazero $(TEST) ./...

# The race detector turns off instrumentation and lockwait's fast path, so it cannot stand for the other runs.
test-more:
	go $(TEST) $(RACE) ./...
	go -C otelstatsreceiver $(TEST) $(RACE) ./...
	mkdir -p bin && cp otelwazero/go.mod bin/newest-wazero.mod && cp otelwazero/go.sum bin/newest-wazero.sum
	go -C otelwazero get -modfile ../bin/newest-wazero.mod github.com/tetratelabs/wazero@$(NEWEST_WAZERO)
	go -C otelwazero $(TEST) $(RACE) -modfile ../bin/newest-wazero.mod ./...
	go -C examples/collector $(TEST) ./...
	$(E2E) ./collector
	go -C benchmarks $(TEST) ./...
	go build -o bin/ ./cmd/otelstats
	EXPECT_HOOK=1 bin/otelstats go $(TEST) ./otelstats ./internal/plugin/callsite/... \
		$$(go list ./internal/plugin/wait/... | grep -v '/mutex$$')
	GOTOOLCHAIN=$(NEXT_GO) EXPECT_HOOK=1 bin/otelstats go $(TEST) $(INSTRUMENTED)
ifeq ($(shell go env GOOS GOARCH),linux amd64)
	GOARCH=386 go $(TEST) ./sampler/... ./lockwait ./jitmetrics/...
endif

# This runs each package that no other target does. The tests of request time and of sampled waits need the machine to themselves.
e2e:
	$(E2E) -skip TestSlowRequests $$(go -C e2e list ./... | grep -vE '/(collector|compat|waits)$$')
	$(E2E) -run TestSlowRequests ./stack
	$(E2E) ./waits

compat:
	$(E2E) ./compat
	GOTOOLCHAIN=$(NEXT_GO) go $(TEST) ./...

# conda-forge's releases are too old. Without optimization the build takes half the time, and the tests' load is light.
backends:
	set -e; for b in prometheus jaeger; do \
		CGO_ENABLED=0 go -C e2e/backends/$$b build -tags remove_all_sd '-gcflags=all=-N -l -dwarf=false' '-ldflags=-s -w' \
			-o $(OTELSTATS_CACHE)/bin/$$b tool; \
	done

package.python312 := python=3.12
package.python313 := python=3.13
package.python314 := python=3.14
package.python315 := python=3.15
package.ruby      := ruby=4.0
package.ruby34    := ruby=3.4
# These are older patch releases, whose unpublished offsets differ.
package.python3140 := python=3.14.0
package.python3150 := python=3.15.0
package.ruby402    := ruby=4.0.2
package.ruby347    := ruby=3.4.7
package.julia112  := julia=1.12
package.julia110  := julia=1.10
package.node      := nodejs=22
package.node20    := nodejs=20
package.node24    := nodejs=24
package.node26    := nodejs=26
package.jdk8      := openjdk=8
package.jdk11     := openjdk=11
package.jdk17     := openjdk=17
package.jdk25     := openjdk=25
package.erlang    := erlang=29
package.dotnet    := powershell
package.pypy      := pypy3.9
package.luajit    := luajit
package.gunicorn  := python=3.14 gunicorn=25 setproctitle
package.flask     := python=3.14 gunicorn=25 flask
package.uwsgi     := python=3.13 uwsgi
package.jaeger-ui := jaeger-query=1.31.0
package.lint      := golangci-lint=2.12.2 ruff

$(OTELSTATS_CACHE)/%/.installed:
	micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge $(package.$*)
	touch $@

RUNTIMES := python312 python313 python314 python3140 python315 python3150 ruby ruby402 ruby34 ruby347 \
	julia112 julia110 node20 node node24 node26 jdk8 jdk11 jdk17 jdk25 erlang dotnet pypy luajit gunicorn flask uwsgi

runtimes: $(foreach r,$(RUNTIMES),$(OTELSTATS_CACHE)/$(r)/.installed)

stack: $(if $(shell command -v micromamba),$(OTELSTATS_CACHE)/jaeger-ui/.installed)
	go -C e2e/stack test -timeout 0 -v -run Stack -keep

# The cache names files by their paths, and gives false findings in any other checkout.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint: export PATH := $(OTELSTATS_CACHE)/lint/bin:$(PATH)
lint: $(if $(shell command -v micromamba),$(OTELSTATS_CACHE)/lint/.installed)
	set -e; for m in $(MODULES); do (cd $$m; go mod tidy -diff; go vet -tags bench ./...; golangci-lint run); done
	set -e; for os in darwin windows; do for m in . $(PINNED); do GOOS=$$os go -C $$m vet ./...; done; done
	ruff check --no-cache . && ruff format --no-cache --check examples

# The baselines come first.
CONTENDERS := sync copy wc awk wazero sdk atomics callers hash-table pprof godeltaprof weak-pointers go-profiles flight-recorder instrumented otelstats otelstats-any-goroutine otelstats-once-awaited otelstats-traced plugin-off plugin-on reader-alone go-deadlock histogram span shared-slice

# Rounds are interleaved, so that a noisy moment hits every contender alike. Each benchmark has a process of its own,
# since a plugin's counters outlive it. Contention needs a fixed, long run to reach a steady state.
bench:
	go build -o bin/ ./cmd/otelstats
	go -C benchmarks test -c -o ../bin/benchmarks.test
	go -C benchmarks test -c -tags bench -o ../bin/uninstrumented.test ./instrumented
	bin/otelstats go -C benchmarks test -c -tags bench -o ../bin/instrumented.test ./instrumented
	set -e; cd benchmarks; { \
		for i in $$(seq $(ROUNDS)); do for tests in benchmarks uninstrumented instrumented; do \
			for name in $$(../bin/$$tests.test -test.list '^Benchmark.*$(BENCH)' | grep -v ColdBuild); do \
				case $$name in *Contention*|*Contended|*ReadHeavy|*Pools) length=300000x;; *RequestTime*|*Wazero*) length=500ms;; *) length=100ms;; esac; \
				../bin/$$tests.test -test.run '^$$' -test.bench "^$$name\$$" -test.benchtime $$length -test.benchmem; \
			done; \
		done; done; \
		for i in $$(seq $(BUILD_ROUNDS)); do ../bin/uninstrumented.test -test.run '^$$' -test.bench ColdBuild -test.benchtime 1x; done; \
	} > ../bin/bench.txt
	go -C benchmarks tool benchstat -table .name -row /case -col '/impl@($(CONTENDERS))' ../bin/bench.txt

soak:
	go build -o bin/ ./cmd/otelstats
	go -C benchmarks test -count 1 -timeout 0 -v -run Monitoring -soak $(SOAK)
	bin/otelstats go -C benchmarks test -count 1 -timeout 0 -v -run Soak -soak $(SOAK)

fuzz:
	set -e; for p in $$(grep -rl --include '*_test.go' '^func Fuzz' . | xargs -n1 dirname); do go test -run '^$$' -fuzz . -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$p; done

generate:
	UPDATE=1 go test -count 1 -skip PinIsFresh ./internal/test/project ./cmd/otelstats
	go -C otelstatsreceiver generate
	UPDATE=1 go -C examples/collector test -count 1 ./internal/dashboard

dist:
	rm -rf dist && mkdir dist
	git archive --prefix otelstats-$(VERSION)/ --output dist/otelstats-$(VERSION)-source.tar.gz HEAD
	set -e; for p in $(PLATFORMS); do \
		name=otelstats-$(VERSION)-$${p%/*}-$${p#*/}; \
		GOOS=$${p%/*} GOARCH=$${p#*/} CGO_ENABLED=0 go build -trimpath \
			-ldflags '-s -w -X $(MODULE)/internal/plugin/version.stamped=$(VERSION)' -o dist/$$name/ ./cmd/otelstats; \
		cp -R LICENSE README.md docs dist/$$name; \
		tar -C dist -czf dist/$$name.tar.gz $$name; \
		rm -r dist/$$name; \
	done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS
