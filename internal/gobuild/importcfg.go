package gobuild

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"strings"

	"golang.org/x/tools/go/gcexportdata"
)

// An importConfig is the file in which the go command tells a tool where the compiled packages are.
type importConfig struct {
	aliases  map[string]string // from a path in the source to the package's own, as for vendored packages
	archives map[string]string // by import path
	modinfo  string            // for the linker: what "go version -m" shows, quoted
}

func readImportConfig(path string) (*importConfig, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := &importConfig{aliases: make(map[string]string), archives: make(map[string]string)}
	for line := range strings.Lines(string(data)) {
		verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		key, value, _ := strings.Cut(rest, "=")
		switch verb {
		case "importmap":
			c.aliases[key] = value
		case "packagefile":
			c.archives[key] = value
		case "modinfo":
			c.modinfo = rest
		}
	}
	return c, nil
}

// extendImportConfig adds lines, which win over earlier ones. The go command writes the file anew for each step.
func extendImportConfig(path string, lines ...string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString("\n" + strings.Join(lines, "\n") + "\n")
	return errors.Join(err, f.Close())
}

func packageFile(pkg, archive string) string { return "packagefile " + pkg + "=" + archive }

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
// methods of Go 1.27. Each attempt passes over the types that have been begun, and so over one more of those.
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
