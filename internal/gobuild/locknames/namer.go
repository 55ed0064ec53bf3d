package locknames

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// A namer reports which lock an expression stands for.
type namer struct {
	*types.Info
	// values holds all that a local variable or a sync.Cond is set to. A nil expression is an unknown value.
	values map[types.Object][]ast.Expr
	// onces holds the variables and fields that are given a function with a sync.Once inside.
	onces map[types.Object]bool
}

func newNamer(files []*ast.File, info *types.Info) *namer {
	n := &namer{info, make(map[types.Object][]ast.Expr), make(map[types.Object]bool)}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			n.noteValues(node)
		}
	}
	return n
}

// lastIdentifier returns the name that an expression such as "a", "a.b" or "a.b[c]" ends in, or nil.
func lastIdentifier(e ast.Expr) *ast.Ident {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return e
	case *ast.SelectorExpr:
		return e.Sel
	case *ast.IndexExpr:
		return lastIdentifier(e.X)
	case *ast.IndexListExpr:
		return lastIdentifier(e.X)
	}
	return nil
}

func calleeName(call *ast.CallExpr) string {
	if name := lastIdentifier(call.Fun); name != nil {
		return name.Name
	}
	return ""
}

// calleeOf returns the function or the variable that is called, as it was declared, or nil.
func (n *namer) calleeOf(call *ast.CallExpr) types.Object {
	switch callee := n.Uses[lastIdentifier(call.Fun)].(type) {
	case *types.Func:
		return callee.Origin()
	case *types.Var:
		return callee.Origin()
	}
	return nil
}

// methodOf returns nil for a call of anything but a method.
func (n *namer) methodOf(call *ast.CallExpr) *types.Func {
	function, ok := n.calleeOf(call).(*types.Func)
	if !ok || function.Signature().Recv() == nil {
		return nil
	}
	return function
}

// isCallTo reports whether e calls a function with one of the full names.
func (n *namer) isCallTo(e ast.Expr, fullNames ...string) bool {
	call, ok := ast.Unparen(e).(*ast.CallExpr)
	if !ok {
		return false
	}
	function, ok := n.calleeOf(call).(*types.Func)
	return ok && slices.Contains(fullNames, function.FullName())
}

// callsOnce reports whether a call may wait for a sync.Once.
func (n *namer) callsOnce(call *ast.CallExpr) bool {
	return n.isCallTo(call, "(*sync.Once).Do") || n.onces[n.calleeOf(call)]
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
	identifier := lastIdentifier(target)
	if identifier == nil {
		return
	}
	variable, ok := n.ObjectOf(identifier).(*types.Var)
	if !ok {
		return
	}
	if n.isCallTo(value, "sync.OnceFunc", "sync.OnceValue", "sync.OnceValues") {
		n.onces[variable.Origin()] = true
	}
	_, isElement := target.(*ast.IndexExpr)
	isLocal := variable.Kind() == types.LocalVar && !isElement
	if !isLocal && !isSyncType(variable.Type(), "Cond") {
		return
	}
	if _, isNil := n.Uses[lastIdentifier(value)].(*types.Nil); isNil && !isLocal {
		return // Nothing can wait on a Cond that has been cleared.
	}
	if isLocal && n.Defs[identifier] == nil { // It is set after its declaration, and so may have either value.
		value = nil
	}
	n.values[variable.Origin()] = append(n.values[variable.Origin()], value)
}

// nameOf returns "package.Type.field" or "package.variable", or "" if the source does not show it.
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
	case *ast.CompositeLit:
		if t := n.Uses[lastIdentifier(e.Type)]; t != nil && isSyncType(t.Type(), "Cond") && len(e.Elts) == 1 {
			return n.nameOf(e.Elts[0])
		}
	case *ast.KeyValueExpr: // the field L of such a literal
		return n.nameOf(e.Value)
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

// nameOfValue returns the name that all of a variable's values have, or "".
func (n *namer) nameOfValue(variable *types.Var) (name string) {
	variable = variable.Origin()
	values := n.values[variable]
	n.values[variable] = nil // in case a value refers to the variable
	defer func() { n.values[variable] = values }()
	for i, value := range values {
		next := n.nameOf(value)
		if next == "" || i > 0 && next != name {
			return ""
		}
		name = next
	}
	return name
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
	isMutex := strings.HasSuffix(strings.ToLower(name), "mutex")
	soundsLikeOne := isMutex || strings.HasSuffix(name, "Lock") || name == "lock"
	if !soundsLikeOne {
		return isSyncType(t, "Cond") || isSyncType(t, "Once")
	}
	method, _, _ := types.LookupFieldOrMethod(t, true, nil, "Lock")
	return method != nil
}

func isSyncType(t types.Type, name string) bool {
	named, ok := withoutPointer(t).(*types.Named)
	return ok && named.Obj().Name() == name && named.Obj().Pkg().Path() == "sync"
}
