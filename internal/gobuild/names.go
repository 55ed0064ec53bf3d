package gobuild

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
)

type source struct {
	path string
	text []byte
}

// mentionsLocks reports whether some code may lock, unlock, or use a sync.Cond. Type-checking is spent only on that.
func mentionsLocks(code []byte) bool {
	return slices.ContainsFunc([]string{"Lock(", "LockTraced(", "Unlock(", "NewCond(", ".L = ", ".Wait()"}, func(word string) bool {
		return bytes.Contains(code, []byte(word))
	})
}

// sourcesWithLocks returns all the files that are being compiled, or none if none of them mentions a lock.
func (s *step) sourcesWithLocks() ([]source, error) {
	var sources []source
	for _, arg := range slices.Backward(s.args) {
		if filepath.Ext(arg) != ".go" {
			break
		}
		path, err := filepath.Abs(arg)
		if err != nil {
			return nil, err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source{path, text})
	}
	if !slices.ContainsFunc(sources, func(s source) bool { return mentionsLocks(s.text) }) {
		return nil, nil
	}
	return sources, nil
}

// lockNames returns the table for the package that is being compiled. With an error, it has what could be learned.
//
// Errors in the source are the compiler's to report. A call whose types are not known simply gets no name.
func (s *step) lockNames(sources []source) (table nametable.Table, err error) {
	defer func() {
		if panicked := recover(); panicked != nil { // as go/types may, on a language newer than itself
			err = fmt.Errorf("type-checking failed: %v", panicked)
		}
	}()
	config, err := readImportConfig(s.flag("-importcfg"))
	if err != nil {
		return nil, err
	}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, source := range sources {
		files = append(files, parseLockingCode(positions, source))
	}
	imports := &importer{importConfig: config, files: positions, packages: make(map[string]*types.Package)}
	info := newTypeInfo()
	checker := types.Config{Importer: imports, Error: func(error) {}}
	_, _ = checker.Check(s.flag("-p"), positions, files, info)

	table = make(nametable.Table)
	for _, call := range findCalls(files, info) {
		at := positions.Position(call.position)
		file := s.tableKey(at.Filename)
		table[file] = append(table[file], nametable.Call{Line: at.Line, Role: call.role, Name: call.name})
	}
	return table, imports.failure
}

// parseLockingCode parses a file, and leaves out the bodies of the functions that mention no lock.
func parseLockingCode(positions *token.FileSet, s source) *ast.File {
	file, _ := parser.ParseFile(positions, s.path, s.text, parser.SkipObjectResolution|parser.AllErrors)
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok || function.Body == nil {
			continue
		}
		offset := positions.File(file.FileStart).Offset
		if !mentionsLocks(s.text[offset(function.Body.Pos()):offset(function.Body.End())]) {
			function.Body = nil
		}
	}
	return file
}

// tableKey returns the path by which stack traces will know a file, or an end of it.
func (s *step) tableKey(file string) string {
	file = filepath.ToSlash(file)
	if s.isStandard() { // the build cache shares these among toolchains in different places
		return s.flag("-p") + "/" + path.Base(file)
	}
	for rule := range strings.SplitSeq(filepath.ToSlash(s.flag("-trimpath")), ";") {
		from, to, _ := strings.Cut(rule, "=>")
		if rest, found := strings.CutPrefix(file, from); found && from != "" && (rest == "" || rest[0] == '/') {
			return path.Join(to, strings.TrimPrefix(rest, "/"))
		}
	}
	return file
}
