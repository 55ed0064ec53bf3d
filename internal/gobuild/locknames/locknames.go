// Package locknames reads a package's source for the table that names its locks.
package locknames

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// A Source is one file of a package.
type Source struct {
	Path string
	Text []byte
}

// lockWords are found in any code that locks, unlocks, or uses a sync.Cond. Type-checking is spent only on that.
var lockWords = []string{"Lock(", "LockTraced(", "Unlock(", "NewCond(", "Cond{", ".L = ", ".Wait()", "nce.Do("}

// onceWord is found in a package whose every call may wait for a sync.Once, as through a sync.OnceValue.
const onceWord = "sync.Once"

func mentions(code []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(code, []byte(word)) })
}

func anyMentions(sources []Source, words ...string) bool {
	return slices.ContainsFunc(sources, func(s Source) bool { return mentions(s.Text, words...) })
}

// MayLock reports whether a package is worth reading.
func MayLock(sources []Source) bool {
	return anyMentions(sources, lockWords...) || needsAllBodies(sources)
}

func needsAllBodies(sources []Source) bool {
	return anyMentions(sources, onceWord) || anyMentions(sources, poolWords...)
}

// Read returns the table for a package. Its keys are the paths that the compiler sees in the source.
//
// Errors in the source are the compiler's to report. A call whose types are not known simply gets no name.
func Read(
	path string, sources []Source, positions *token.FileSet, imports types.Importer,
) (t nametable.Table, err error) {
	defer func() {
		if panicked := recover(); panicked != nil { // as go/types may, on a language newer than itself
			err = fmt.Errorf("type-checking failed: %v", panicked)
		}
	}()
	keepsBodies := needsAllBodies(sources)
	var files []*ast.File
	for _, source := range sources {
		file, _ := parser.ParseFile(positions, source.Path, source.Text, parser.SkipObjectResolution|parser.AllErrors)
		if !keepsBodies {
			dropBodiesWithoutLocks(file, positions.File(file.FileStart), source.Text)
		}
		files = append(files, file)
	}
	info := &types.Info{
		Defs:       make(map[*ast.Ident]types.Object),
		Uses:       make(map[*ast.Ident]types.Object),
		Selections: make(map[*ast.SelectorExpr]*types.Selection),
	}
	checker := types.Config{Importer: imports, Error: func(error) {}}
	_, _ = checker.Check(path, positions, files, info)

	t = make(nametable.Table)
	names := newNamer(files, info)
	found := findRoles(files, names)
	if !strings.HasPrefix(path, "net/http") { // whose own variables would name every client
		found = append(found, findPools(files, names)...)
	}
	for _, f := range found {
		at := positions.Position(f.start)
		entry := nametable.Entry{Line: at.Line, End: positions.Position(f.end).Line, Role: f.role, Name: f.name}
		t[at.Filename] = append(t[at.Filename], entry)
	}
	return t, nil
}

func dropBodiesWithoutLocks(file *ast.File, positions *token.File, text []byte) {
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok || function.Body == nil {
			continue
		}
		body := text[positions.Offset(function.Body.Pos()):positions.Offset(function.Body.End())]
		if !mentions(body, lockWords...) {
			function.Body = nil
		}
	}
}
