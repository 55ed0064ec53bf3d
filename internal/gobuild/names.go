package gobuild

import (
	"cmp"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/gcexportdata"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/locknames"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// lockNames returns the table for the package that is being compiled. With an error, it has what could be learned.
func (s *step) lockNames(sources []locknames.Source) (nametable.Table, error) {
	if !locknames.MayLock(sources) {
		return nil, nil
	}
	config, err := readImportConfig(s.flag("-importcfg"))
	if err != nil {
		return nil, err
	}
	imports := &importer{importConfig: config, files: token.NewFileSet(), packages: make(map[string]*types.Package)}
	found, err := locknames.Read(s.flag("-p"), sources, imports.files, imports)
	table := make(nametable.Table)
	for file, entries := range found {
		table[s.tableKey(file)] = entries
	}
	return table, cmp.Or(err, imports.failure)
}

// tableKey returns the path by which stack traces will know a file, or an end of it.
func (s *step) tableKey(file string) string {
	file = filepath.ToSlash(file)
	if s.isStandard() { // The build cache shares these among toolchains in different places.
		return s.flag("-p") + "/" + path.Base(file)
	}
	for rule := range strings.SplitSeq(filepath.ToSlash(s.flag("-trimpath")), ";") {
		from, to, _ := strings.Cut(rule, "=>")
		rest, found := strings.CutPrefix(file+"/", strings.TrimSuffix(from, "/")+"/")
		if found && from != "" {
			return path.Join(to, rest)
		}
	}
	return file
}

// An importer is a [types.Importer] that reads what the compiler would. It uses x/tools and
// not the standard library, since the toolchain may be newer than the one that built this command.
type importer struct {
	*importConfig
	files    *token.FileSet
	packages map[string]*types.Package
	failure  error // the first
}

func (im *importer) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	path = cmp.Or(im.aliases[path], path)
	if known := im.packages[path]; known != nil && known.Complete() {
		return known, nil
	}
	pkg, err := im.read(path)
	if err != nil {
		// After one round the other packages' types are known, so the second keeps those that refer to them.
		_, _ = im.readPastGenericMethods(path)
		delete(im.packages, path)
		pkg, err = im.readPastGenericMethods(path)
	}
	if err != nil && im.failure == nil {
		im.failure = fmt.Errorf("reading package %s: %w", path, err)
	}
	return pkg, err
}

// readPastGenericMethods is for a command that was built with Go 1.26, whose go/types refuses the generic
// methods of Go 1.27. Each attempt skips the types that have been begun, and so over one more of those.
func (im *importer) readPastGenericMethods(path string) (pkg *types.Package, err error) {
	const maxAttempts = 100
	for range maxAttempts {
		if pkg, err = im.read(path); err == nil {
			break
		}
	}
	return pkg, err
}

func (im *importer) read(path string) (*types.Package, error) {
	f, err := os.Open(im.archives[path])
	if err != nil {
		return nil, err
	}
	defer f.Close()
	//nolint:staticcheck // The compiler gives a toolexec program only archives, which this reads up to Go 1.28.
	exported, err := gcexportdata.NewReader(f)
	if err != nil {
		return nil, err
	}
	return gcexportdata.Read(exported, im.files, im.packages, path)
}
