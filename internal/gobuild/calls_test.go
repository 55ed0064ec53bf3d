package gobuild

import (
	"fmt"
	"go/ast"
	goimporter "go/importer"
	"go/token"
	"go/types"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// Each line with a comment takes a lock, and the comment is that lock's name.
const lockingCode = `package p

import "sync"

type (
	client struct{ sync.Mutex }
	server struct {
		client
		peer    *client
		mu      sync.RWMutex
		shards  []sync.Mutex
		state   struct{ sync.Mutex }
		checked checkedMutex
		locker  sync.Locker
		ready   *sync.Cond
		drained sync.Cond
		lent    *sync.Cond
	}
	alias         = server
	cache[T any]  struct{ mu sync.Mutex }
	Clock         struct{ sync.Mutex }
	checkedMutex  struct{ inner sync.Mutex }
)

var (
	global   sync.Mutex
	registry struct{ mu sync.Mutex }
	instance server
)

func (m *checkedMutex) Lock() {
	m.inner.Lock() //
}

func (s *server) init(a, b *sync.Mutex) {
	s.ready = sync.NewCond(&s.mu)
	s.drained.L = &s.mu
	s.lent = sync.NewCond(a)
	s.lent = sync.NewCond(&global)
}

func (c *cache[T]) get() {
	c.mu.Lock() // p.cache.mu
}

func f(s *server, a *alias, c *Clock, parameter *sync.Mutex) {
	global.Lock()       // p.global
	(&global).Lock()    // p.global
	registry.mu.Lock()  // p.registry.mu
	instance.mu.Lock()  // p.server.mu
	a.mu.Lock()         // p.server.mu
	s.Lock()            // p.client.Mutex
	s.peer.Lock()       // p.client.Mutex
	s.peer.Mutex.Lock() // p.client.Mutex
	s.shards[3].Lock()  // p.server.shards
	s.state.Lock()      // p.server.state.Mutex
	s.checked.Lock()    // p.server.checked
	s.locker.Lock()     // p.server.locker
	c.Lock()            // p.Clock.Mutex
	s.ready.Wait()      // p.server.mu
	s.ready.L.Lock()    // p.server.mu
	s.drained.Wait()    // p.server.mu
	s.lent.Wait()       // p.server.lent
	s.mu.RLocker().Lock() // p.server.mu
	parameter.Lock()    //

	pointer := &s.mu
	pointer.Lock() // p.server.mu
	either := &global
	if s == nil {
		either = parameter
	}
	either.Lock() //
	each := &global
	for _, each = range []*sync.Mutex{parameter} {
		each.Lock() //
	}
	var local sync.Mutex
	local.Lock() //

	global.Lock(); s.mu.RLock() // p.global
	global.Lock(); s.mu.Lock()  //
}

func (s *server) leave()    { s.mu.Unlock() }
func (s *server) deferred() { defer s.mu.Unlock() }
func (s *server) whole()    { s.mu.Lock(); s.mu.Unlock() }
`

func TestNames(t *testing.T) {
	positions := token.NewFileSet()
	files := []*ast.File{parseLockingCode(positions, source{"p.go", []byte(lockingCode)})}
	info := newTypeInfo()
	checker := types.Config{Importer: goimporter.Default(), Error: func(error) {}}
	_, _ = checker.Check("p", positions, files, info)
	table := make(nametable.Table)
	var releases []string
	lines := strings.Split(lockingCode, "\n")
	for _, call := range findCalls(files, info) {
		line := positions.Position(call.position).Line
		table["p.go"] = append(table["p.go"], nametable.Call{Line: line, Role: call.role, Name: call.name})
		if call.role == nametable.Release {
			releases = append(releases, strings.Fields(lines[line-1])[3])
		}
	}
	table, err := nametable.Decode(table.Encode())
	fixture.Check(t, err)
	for i, line := range lines {
		if code, want, ok := strings.Cut(line, "//"); ok {
			fixture.Equal(t, code, table.NameAt("/somewhere/p.go", i+1, nametable.Lock), strings.TrimSpace(want))
		}
	}
	fixture.Equal(t, "functions that only unlock", releases, []string{"leave()"})
}

func TestGoArgs(t *testing.T) {
	t.Setenv("GOFLAGS", "")
	const flag = "-toolexec='/a b/otelstats' toolexec"
	for args, want := range map[string]string{
		"build":                     "[build " + flag + "]",
		"run . -v":                  "[run " + flag + " . -v]",
		"-C sub test ./...":         "[-C sub test " + flag + " ./...]",
		"install -C=sub -v":         "[install -C=sub " + flag + " -v]",
		"vet":                       "needs build, install, run or test",
		"-C":                        "needs build, install, run or test",
		"build -toolexec=another .": "only one -toolexec",
	} {
		got, err := GoArgs(strings.Fields(args), "/a b/otelstats")
		fixture.Contains(t, fmt.Sprint(got, err), want)
	}
}
