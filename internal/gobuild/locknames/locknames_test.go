package locknames

import (
	"go/importer"
	"go/token"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// Each line with a comment takes a lock, and the comment is that lock's name.
const lockingCode = `package p

import "sync"

type (
	client struct{ sync.Mutex; owner *server }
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
		renewed *sync.Cond
		literal *sync.Cond
		started sync.Once
		lazy    struct{ *sync.Once }
		config  func() (int, error)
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
	setup    sync.Once
	keys     = sync.OnceValue(func() int { return 1 })
	plain    = func() int { return 1 }
)

func (m *checkedMutex) Lock() {
	m.inner.Lock() //
}

func (s *server) init(a, b *sync.Mutex) {
	s.ready = sync.NewCond(&s.mu)
	s.drained.L = &s.mu
	s.lent = sync.NewCond(a)
	s.lent = sync.NewCond(&global)
	s.config = sync.OnceValues[int, error](nil)
}

func (s *server) renew() {
	s.renewed = sync.NewCond(&s.mu)
	s.renewed = nil
	s.renewed = sync.NewCond(&s.peer.owner.mu)
}

func (s *server) prepare() { s.literal = &sync.Cond{L: &s.mu} }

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
	s.renewed.Wait()    // p.server.mu
	s.literal.Wait()    // p.server.mu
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

func once(s *server) {
	setup.Do(nil)     // p.setup
	s.started.Do(nil) // p.server.started
	s.lazy.Do(nil)    // p.server.lazy.Once
	s.config()        // p.server.config
	keys()            // p.keys
	plain()           //
}
`

// Each function's comment gives its roles, apart from the naming of locks.
const wrappingCode = `package p

import "sync"

type bank struct {
	mu, other sync.Mutex
	once      sync.Once
	tx        interface{ LockOutsideApply(); Unlock() }
}

func (b *bank) leave()          { b.mu.Unlock() }                                 // release
func (b *bank) deferred()       { defer b.mu.Unlock(); work() }                   //
func (b *bank) whole()          { b.mu.Lock(); b.mu.Unlock() }                    // holds
func (b *bank) UnlockAccount()  { b.mu.Lock(); defer b.mu.Unlock(); work() }      // holds
func (b *bank) begin()          { b.mu.Lock() }                                   // acquire
func (b *bank) transact()       { b.begin(); work(); b.mu.Unlock() }              // holds
func (b *bank) commit()         { b.tx.LockOutsideApply(); b.tx.Unlock() }        // holds
func (b *bank) breathe()        { b.mu.Unlock(); work(); b.mu.Lock() }            // release acquire
func (b *bank) end()            { b.other.Lock(); b.other.Unlock(); b.mu.Unlock() } // release holds
func (b *bank) do(f func())     { b.mu.Lock(); defer b.mu.Unlock(); f() }         // wraps
func (b *bank) each(f func())   { b.mu.Lock(); for range 3 { f() }; b.mu.Unlock() } // holds
func (b *bank) withLock(f func()) { b.mu.Lock(); work(); f(); b.mu.Unlock() }     // wraps
func (b *bank) later()          { b.mu.Lock(); defer func() { b.mu.Unlock() }() } // holds release
func (b *bank) lock() func()    { b.mu.Lock(); return func() { b.mu.Unlock() } }  // acquire release
func (b *bank) start()          { b.once.Do(work) }                               // holds
func work()                     {}                                                //
`

// eachCommentedLine reads the code, and calls check for each line with a comment.
func eachCommentedLine(t *testing.T, code string, check func(entries nametable.File, line int, code, want string)) {
	table, err := Read("p", []Source{{"p.go", []byte(code)}}, token.NewFileSet(), importer.Default())
	fixture.Check(t, err)
	for i, line := range strings.Split(code, "\n") {
		if code, want, found := strings.Cut(line, "//"); found {
			check(table["p.go"], i+1, code, strings.TrimSpace(want))
		}
	}
}

func TestNames(t *testing.T) {
	eachCommentedLine(t, lockingCode, func(entries nametable.File, line int, code, want string) {
		fixture.Equal(t, code, entries.NameAt(line, nametable.Lock), want)
	})
}

func TestRoles(t *testing.T) {
	eachCommentedLine(t, wrappingCode, func(entries nametable.File, line int, code, want string) {
		var roles []string
		for _, e := range entries {
			if e.Line == line && e.Role != nametable.Lock {
				roles = append(roles, string(e.Role))
			}
		}
		fixture.Equal(t, code, strings.Join(roles, " "), want)
	})
}

const poolCode = `package p

import (
	"database/sql"
	"net/http"
)

type store struct {
	db     *sql.DB
	client *http.Client
}

var (
	global, _ = sql.Open("", "") // p.global
	shared    http.Client
)

func open() *sql.DB {
	db, _ := sql.Open("", "") //
	return db
}

func newStore() *store {
	db := open() // p.store.db
	return &store{db: db}
}

func must[T any](value T, _ error) T { return value }

func (s *store) reopen() {
	s.db = must(sql.Open("", "")) // p.store.db
	s.db = must[*sql.DB](
		sql.Open("", ""), // p.store.db
	)
}

func fetch(c *http.Client) {
	c.Get("") //
}

func main() {
	replica := open()      // p.main.replica
	s := store{open(), nil} // p.store.db
	s.db = open()          // p.store.db
	replica.Ping()         //
	s.client.Get("")       // p.store.client
	fetch(&shared)         // p.shared
}
`

func TestPoolNames(t *testing.T) {
	eachCommentedLine(t, poolCode, func(entries nametable.File, line int, code, want string) {
		fixture.Equal(t, code, entries.NameAt(line, nametable.Database)+entries.NameAt(line, nametable.Client), want)
	})
}
