package gobuild

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/locknames"
)

// A rule changes one place in a package, which it finds by syntax. It must match exactly once, and adds no line.
type rule struct {
	// in is a struct type, a function, or "Type.method".
	in string
	// at is one of the places below, a field's name, or a statement as it is written.
	// A statement that ends in "..." gives only its start.
	at string
	// text takes the place. In it, {} stands for what was there.
	text string
}

// The places that are not statements.
const (
	lastField  = "the end of the fields"
	bodyStart  = "the start of the body"
	receiver   = "the receiver"
	parameters = "the parameters"
	results    = "the results"
)

// ifPresent goes before a place that only some versions of a package have.
const ifPresent = "if present: "

// A match is a range of bytes in a file that a rule replaces.
type match struct {
	from, to int
	text     string
}

// applyRules returns the new text of each file that changes, by its path. It fails unless all the rules match.
func applyRules(rules []rule, sources []locknames.Source) (map[string][]byte, error) {
	counts, edited := make([]int, len(rules)), make(map[string][]byte)
	for _, source := range sources {
		if !slices.ContainsFunc(rules, func(r rule) bool { return r.mayMatch(source.Text) }) {
			continue
		}
		file := parse(source)
		var matches []match
		for i, r := range rules {
			found := file.find(r)
			counts[i] += len(found)
			matches = append(matches, found...)
		}
		if len(matches) > 0 {
			edited[source.Path] = replace(source.Text, matches)
		}
	}
	for i, r := range rules {
		mayLack := counts[i] == 0 && strings.HasPrefix(r.at, ifPresent)
		if counts[i] != 1 && !mayLack {
			return nil, fmt.Errorf("%q is found %d times in %s", r.at, counts[i], r.in)
		}
	}
	return edited, nil
}

// mayMatch saves parsing most of a package's files.
func (r rule) mayMatch(text []byte) bool {
	name := r.in[strings.LastIndex(r.in, ".")+1:]
	isFollowedBy := func(next string) bool { return bytes.Contains(text, []byte(name+next)) }
	return slices.ContainsFunc([]string{"(", "[", " struct"}, isFollowedBy)
}

// replace applies matches. One may lie inside what another keeps.
func replace(text []byte, matches []match) []byte {
	var edits []match
	for _, m := range matches {
		if before, after, keeps := strings.Cut(m.text, "{}"); keeps {
			edits = append(edits, match{m.from, m.from, before}, match{m.to, m.to, after})
		} else {
			edits = append(edits, m)
		}
	}
	slices.SortStableFunc(edits, func(a, b match) int { return cmp.Or(a.from-b.from, a.to-b.to) })
	var edited []byte
	copied := 0
	for _, e := range edits {
		edited = append(edited, text[copied:e.from]...)
		edited = append(edited, e.text...)
		copied = e.to
	}
	return append(edited, text[copied:]...)
}

type parsedFile struct {
	*ast.File
	text []byte
}

// parse returns what it can. The file may be in a newer Go than this command, and real errors are the compiler's.
func parse(source locknames.Source) parsedFile {
	const mode = parser.SkipObjectResolution | parser.AllErrors
	file, _ := parser.ParseFile(token.NewFileSet(), source.Path, source.Text, mode)
	return parsedFile{file, source.Text}
}

func (f parsedFile) offset(p token.Pos) int { return min(int(p-f.FileStart), len(f.text)) }

func (f parsedFile) textOf(n ast.Node) string {
	return string(f.text[f.offset(n.Pos()):f.offset(n.End())])
}

func (f parsedFile) find(r rule) (found []match) {
	add := func(from, to token.Pos) { found = append(found, match{f.offset(from), f.offset(to), r.text}) }
	at := strings.TrimPrefix(r.at, ifPresent)
	ast.Inspect(f.File, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.TypeSpec:
			if t, ok := node.Type.(*ast.StructType); ok && node.Name.Name == r.in {
				findInStruct(t.Fields, at, add)
			}
		case *ast.FuncDecl:
			if nameOfFunction(node) == r.in && node.Body != nil {
				f.findInFunction(node, at, add)
			}
			return false
		}
		return true
	})
	return found
}

func findInStruct(fields *ast.FieldList, at string, add func(from, to token.Pos)) {
	if at == lastField {
		add(fields.Closing, fields.Closing)
	}
	for _, field := range fields.List {
		if len(field.Names) > 0 && field.Names[0].Name == at {
			add(field.Pos(), field.End())
		}
	}
}

func (f parsedFile) findInFunction(function *ast.FuncDecl, at string, add func(from, to token.Pos)) {
	switch at {
	case bodyStart:
		add(function.Body.Lbrace+1, function.Body.Lbrace+1)
	case receiver:
		add(function.Recv.Pos(), function.Recv.End())
	case parameters:
		add(function.Type.Params.Pos(), function.Type.Params.End())
	case results:
		if list := function.Type.Results; list != nil {
			add(list.Pos(), list.End())
		}
	default:
		start, isStart := strings.CutSuffix(at, "...")
		for node := range ast.Preorder(function.Body) {
			if _, isStatement := node.(ast.Stmt); !isStatement {
				continue
			}
			if text := f.textOf(node); text == at || isStart && strings.HasPrefix(text, start) {
				add(node.Pos(), node.End())
			}
		}
	}
}

// nameOfFunction returns "function" or "Type.method".
func nameOfFunction(function *ast.FuncDecl) string {
	if function.Recv.NumFields() == 0 {
		return function.Name.Name
	}
	for node := range ast.Preorder(function.Recv.List[0].Type) {
		if typeName, ok := node.(*ast.Ident); ok {
			return typeName.Name + "." + function.Name.Name
		}
	}
	return ""
}
