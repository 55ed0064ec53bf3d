package gobuild

import (
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
)

// A lockCall is a call that takes or releases a lock.
type lockCall struct {
	position token.Pos // of its opening parenthesis, which is the one that stack traces give
	role     nametable.Role
	name     string
}

// A namer tells which lock an expression stands for.
type namer struct {
	*types.Info
	// values holds what a local variable or a sync.Cond stands for. An entry is nil if that can be several things.
	values map[types.Object]ast.Expr
}

// newTypeInfo returns an Info with the parts that findCalls needs.
func newTypeInfo() *types.Info {
	return &types.Info{
		Defs:       make(map[*ast.Ident]types.Object),
		Uses:       make(map[*ast.Ident]types.Object),
		Selections: make(map[*ast.SelectorExpr]*types.Selection),
	}
}

func findCalls(files []*ast.File, info *types.Info) (calls []lockCall) {
	n := &namer{info, make(map[types.Object]ast.Expr)}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			n.noteValues(node)
		}
	}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.CallExpr:
				calls = append(calls, n.acquisitions(node)...)
			case *ast.FuncDecl:
				calls = append(calls, releases(node.Body)...)
			case *ast.FuncLit:
				calls = append(calls, releases(node.Body)...)
			}
		}
	}
	return calls
}

// acquisitions describes a call that may wait for a lock, once for each mode in which it may.
func (n *namer) acquisitions(call *ast.CallExpr) (calls []lockCall) {
	method, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr)
	if !ok || n.Selections[method] == nil {
		return nil
	}
	function, ok := n.Selections[method].Obj().(*types.Func)
	if !ok {
		return nil
	}
	var roles []nametable.Role
	switch name := function.Name(); {
	case function.FullName() == "(*sync.Cond).Wait" || function.FullName() == "(sync.Locker).Lock":
		roles = []nametable.Role{nametable.Lock, nametable.RLock} // either may be given an RLocker
	case name == "Lock" && len(call.Args) == 0 || name == "LockTraced":
		roles = []nametable.Role{nametable.Lock}
	case name == "RLock" && len(call.Args) == 0 || name == "RLockTraced":
		roles = []nametable.Role{nametable.RLock}
	}
	for _, role := range roles {
		calls = append(calls, lockCall{call.Lparen, role, n.nameOf(method)})
	}
	return calls
}

// releases returns the unlocks in a function that takes no lock. One
// that defers its unlock is left out, since that does work under the lock.
func releases(body *ast.BlockStmt) (calls []lockCall) {
	if body == nil {
		return nil
	}
	deferred := make(map[*ast.CallExpr]bool)
	for node := range ast.Preorder(body) {
		switch node := node.(type) {
		case *ast.DeferStmt:
			deferred[node.Call] = true
		case *ast.CallExpr:
			name := calleeName(node)
			if (name == "Unlock" || name == "RUnlock") && !deferred[node] {
				calls = append(calls, lockCall{position: node.Lparen, role: nametable.Release})
			} else if strings.Contains(name, "Lock") || strings.HasPrefix(name, "lock") || strings.HasPrefix(name, "rlock") {
				return nil
			}
		}
	}
	return calls
}

func calleeName(call *ast.CallExpr) string {
	switch callee := ast.Unparen(call.Fun).(type) {
	case *ast.Ident:
		return callee.Name
	case *ast.SelectorExpr:
		return callee.Sel.Name
	}
	return ""
}

// noteValues learns from "mu := &s.mu", "s.cond = sync.NewCond(&s.mu)" and "s.cond.L = &s.mu".
func (n *namer) noteValues(node ast.Node) {
	switch node := node.(type) {
	case *ast.AssignStmt:
		for i, target := range node.Lhs {
			var value ast.Expr
			if len(node.Rhs) == len(node.Lhs) {
				value = node.Rhs[i]
			}
			n.noteValue(target, value)
		}
	case *ast.ValueSpec:
		if len(node.Values) == len(node.Names) {
			for i, name := range node.Names {
				n.noteValue(name, node.Values[i])
			}
		}
	case *ast.KeyValueExpr:
		n.noteValue(node.Key, node.Value)
	case *ast.RangeStmt:
		n.noteValue(node.Key, nil)
		n.noteValue(node.Value, nil)
	}
}

func (n *namer) noteValue(target, value ast.Expr) {
	if field, ok := target.(*ast.SelectorExpr); ok && field.Sel.Name == "L" {
		target = field.X
	}
	var identifier *ast.Ident
	switch target := target.(type) {
	case *ast.Ident:
		identifier = target
	case *ast.SelectorExpr:
		identifier = target.Sel
	default:
		return
	}
	variable, ok := n.ObjectOf(identifier).(*types.Var)
	if !ok || !isCond(variable.Type()) && variable.Kind() != types.LocalVar {
		return
	}
	// A local variable that is set again, or set after its declaration, may be either value.
	_, setBefore := n.values[variable]
	if setBefore || variable.Kind() == types.LocalVar && n.Defs[identifier] == nil {
		value = nil
	}
	n.values[variable.Origin()] = value
}

// nameOf returns "package.Type.field" or "package.variable", or "" if the source does not tell.
func (n *namer) nameOf(e ast.Expr) string {
	switch e := ast.Unparen(e).(type) {
	case *ast.StarExpr:
		return n.nameOf(e.X)
	case *ast.UnaryExpr:
		if e.Op == token.AND {
			return n.nameOf(e.X)
		}
	case *ast.IndexExpr: // the locks of an array or a map share its name
		return n.nameOf(e.X)
	case *ast.CallExpr:
		if name := calleeName(e); name == "NewCond" && len(e.Args) == 1 {
			return n.nameOf(e.Args[0])
		} else if name == "RLocker" {
			return n.nameOf(e.Fun)
		}
	case *ast.Ident:
		return n.nameOfVariable(n.Uses[e])
	case *ast.SelectorExpr:
		if selection := n.Selections[e]; selection != nil {
			return n.nameOfSelection(n.nameOf(e.X), selection)
		}
		return n.nameOfVariable(n.Uses[e.Sel])
	}
	return ""
}

func (n *namer) nameOfVariable(object types.Object) string {
	variable, ok := object.(*types.Var)
	if !ok {
		return ""
	}
	if name := n.nameOfValue(variable); name != "" {
		return name
	}
	if variable.Pkg() != nil && variable.Parent() == variable.Pkg().Scope() {
		return variable.Pkg().Name() + "." + variable.Name()
	}
	return ""
}

// nameOfValue names the one value that a variable is known to have.
func (n *namer) nameOfValue(variable *types.Var) string {
	variable = variable.Origin()
	value := n.values[variable]
	if value == nil {
		return ""
	}
	n.values[variable] = nil // in case the value refers to the variable
	defer func() { n.values[variable] = value }()
	return n.nameOf(value)
}

// nameOfSelection follows the fields that a selector passes through, embedded ones too, from a value of the given name.
func (n *namer) nameOfSelection(name string, selection *types.Selection) string {
	path := selection.Index()
	if selection.Kind() != types.FieldVal {
		path = path[:len(path)-1] // the last step is the method
	}
	owner := selection.Recv()
	for _, index := range path {
		owner = withoutPointer(owner)
		field := owner.Underlying().(*types.Struct).Field(index)
		named, isNamed := owner.(*types.Named)
		switch {
		case isNamed && isLockType(named):
			// The inside of a lock has the lock's name.
		case isNamed:
			name = named.Obj().Pkg().Name() + "." + named.Obj().Name() + "." + field.Name()
		case name != "":
			name += "." + field.Name()
		}
		if condLock := n.nameOfValue(field); condLock != "" {
			name = condLock
		}
		owner = field.Type()
	}
	return name
}

func withoutPointer(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return types.Unalias(t)
}

// isLockType reports whether t is a kind of lock, as many large programs define for
// themselves, and not a thing that has one. A name from inside it would be shared by all of its uses.
func isLockType(t *types.Named) bool {
	name := t.Obj().Name()
	soundsLikeOne := strings.HasSuffix(strings.ToLower(name), "mutex") || strings.HasSuffix(name, "Lock") || name == "lock"
	if !soundsLikeOne {
		return isCond(t)
	}
	method, _, _ := types.LookupFieldOrMethod(t, true, nil, "Lock")
	return method != nil
}

func isCond(t types.Type) bool {
	named, ok := withoutPointer(t).(*types.Named)
	return ok && named.Obj().Name() == "Cond" && named.Obj().Pkg().Path() == "sync"
}
