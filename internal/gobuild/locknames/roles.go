package locknames

import (
	"cmp"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// A finding is an entry of the table, before its positions have become lines.
type finding struct {
	start token.Pos // For a call, this is the opening parenthesis, whose line is the one in stack traces.
	end   token.Pos // of a function
	role  nametable.Role
	name  string
}

// A function is a declared function or a literal, with the calls in it that lock or unlock.
type function struct {
	ast.Node
	name   string // "" for a literal
	object types.Object
	params *ast.FieldList
	body   *ast.BlockStmt
	uses   []use
}

// An action is what a call does with a lock.
type action int

const (
	locks action = iota
	unlocks
	doesOnce // It locks and unlocks inside a sync.Once.
)

// A use is one such call.
type use struct {
	call   *ast.CallExpr
	action action
	// lock distinguishes the lock from the others in its function. It is "" for a call of a helper, which may take any.
	lock     string
	deferred bool
}

func (u use) mayShareLock(other use) bool {
	return u.lock == other.lock || u.lock == "" || other.lock == ""
}

// A roleFinder works out the roles in one package.
type roleFinder struct {
	*namer
	// acquirers are the package's functions that return with a lock held.
	acquirers map[types.Object]bool
}

func findRoles(files []*ast.File, n *namer) (found []finding) {
	r := &roleFinder{n, make(map[types.Object]bool)}
	var functions []*function
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.CallExpr:
				found = append(found, r.waitsIn(node)...)
			case *ast.FuncLit:
				functions = append(functions, &function{Node: node, params: node.Type.Params, body: node.Body})
			case *ast.FuncDecl:
				if node.Body != nil {
					functions = append(functions, &function{
						Node: node, name: node.Name.Name, object: r.Defs[node.Name],
						params: node.Type.Params, body: node.Body,
					})
				}
			}
		}
	}
	// The first pass finds the acquirers, and the second their callers.
	for _, f := range functions {
		f.uses = r.usesIn(f.body, false)
		if f.object != nil && slices.ContainsFunc(f.uses, f.keeps) {
			r.acquirers[f.object] = true
		}
	}
	for _, f := range functions {
		f.uses = r.usesIn(f.body, false)
		found = append(found, r.rolesOf(f)...)
	}
	return found
}

// waitsIn describes a call that may wait for a lock, once for each mode in which it may.
func (r *roleFinder) waitsIn(call *ast.CallExpr) (found []finding) {
	var roles []nametable.Role
	switch method := r.methodOf(call); {
	case r.callsOnce(call):
		roles = []nametable.Role{nametable.Lock}
	case method == nil:
	case method.FullName() == "(*sync.Cond).Wait", method.FullName() == "(sync.Locker).Lock":
		roles = []nametable.Role{nametable.Lock, nametable.RLock} // Either may have been given an RLocker.
	case isCallOf(call, "Lock"), method.Name() == "LockTraced":
		roles = []nametable.Role{nametable.Lock}
	case isCallOf(call, "RLock"), method.Name() == "RLockTraced":
		roles = []nametable.Role{nametable.RLock}
	}
	for _, role := range roles {
		found = append(found, finding{start: call.Lparen, role: role, name: r.nameOf(call.Fun)})
	}
	return found
}

// isCallOf reports whether a call has one of the names, and no arguments.
func isCallOf(call *ast.CallExpr, names ...string) bool {
	return len(call.Args) == 0 && slices.Contains(names, calleeName(call))
}

// usesIn lists the uses in a body. A literal that is deferred counts as part of it, and any other does not.
func (r *roleFinder) usesIn(body ast.Node, deferred bool) (uses []use) {
	ast.Inspect(body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncLit:
			return false
		case *ast.DeferStmt:
			var later ast.Node = node.Call
			if literal, ok := node.Call.Fun.(*ast.FuncLit); ok {
				later = literal.Body
			}
			uses = append(uses, r.usesIn(later, true)...)
			return false
		case *ast.CallExpr:
			if u, found := r.useOf(node); found {
				u.deferred = deferred
				uses = append(uses, u)
			}
		}
		return true
	})
	return uses
}

func (r *roleFinder) useOf(call *ast.CallExpr) (u use, found bool) {
	name := calleeName(call)
	isHelper := nametable.SoundsLikeWrapper(name) && !strings.HasPrefix(strings.ToLower(name), "with")
	switch {
	case r.callsOnce(call):
		return use{call: call, action: doesOnce}, true
	case isCallOf(call, "Lock", "RLock", "TryLock", "TryRLock"), strings.HasSuffix(name, "LockTraced"):
		return use{call: call, action: locks, lock: r.lockOf(call)}, true
	case isCallOf(call, "Unlock", "RUnlock"):
		return use{call: call, action: unlocks, lock: r.lockOf(call)}, true
	case isHelper && strings.Contains(strings.ToLower(name), "unlock"):
		return use{call: call, action: unlocks}, true
	case isHelper && strings.Contains(strings.ToLower(name), "lock"), r.acquirers[r.calleeOf(call)]:
		return use{call: call, action: locks}, true
	}
	return use{}, false
}

// lockOf returns the name of the lock whose method is called, or else its text.
func (r *roleFinder) lockOf(call *ast.CallExpr) string {
	method, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	if !ok {
		return ""
	}
	return cmp.Or(r.nameOf(method), types.ExprString(method.X))
}

// keeps reports whether u takes a lock that f does not unlock afterwards.
func (f *function) keeps(u use) bool {
	return u.action == locks && !slices.ContainsFunc(f.uses, func(later use) bool { return undoes(later, u) })
}

// givesBack reports whether u unlocks a lock that f has not taken before.
// One that defers this has worked under the lock, and does more than give it back.
func (f *function) givesBack(u use) bool {
	if u.action != unlocks || u.deferred {
		return false
	}
	return !slices.ContainsFunc(f.uses, func(earlier use) bool { return undoes(u, earlier) })
}

func undoes(unlock, lock use) bool {
	comesLater := unlock.deferred || unlock.call.Pos() > lock.call.Pos()
	return lock.action == locks && unlock.action == unlocks && comesLater && unlock.mayShareLock(lock)
}

func (r *roleFinder) rolesOf(f *function) (found []finding) {
	holds := false
	for _, u := range f.uses {
		switch {
		case f.keeps(u):
			found = append(found, finding{start: u.call.Lparen, role: nametable.Acquire})
		case f.givesBack(u):
			found = append(found, finding{start: u.call.Lparen, role: nametable.Release})
		case u.action != unlocks:
			holds = true
		}
	}
	if !holds {
		return found
	}
	role := nametable.Holds
	if r.wrapsParameter(f) {
		role = nametable.Wraps
	}
	return append(found, finding{start: f.Pos(), end: f.End(), role: role})
}

// wrapsParameter reports whether f is there to call a function that it is given. It is
// if it calls nothing else but to lock and unlock, or if it is named like a wrapper.
func (r *roleFinder) wrapsParameter(f *function) bool {
	var callsParameter, doesMore bool
	for node := range ast.Preorder(f.body) {
		switch node := node.(type) {
		case *ast.ForStmt, *ast.RangeStmt:
			doesMore = true
		case *ast.CallExpr:
			callee := r.calleeOf(node)
			if callee != nil && f.params.Pos() <= callee.Pos() && callee.Pos() < f.params.End() {
				callsParameter = true
			} else if !slices.ContainsFunc(f.uses, func(u use) bool { return u.call == node }) {
				doesMore = true
			}
		}
	}
	isWrapper := !doesMore || nametable.SoundsLikeWrapper(f.name)
	return callsParameter && isWrapper
}
