package gobuild

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild/nametable"
)

// link runs the linker with the lock names of all the program's packages.
func (s *step) link() error {
	configPath := s.flag("-importcfg")
	config, err := readImportConfig(configPath)
	if err != nil {
		return err
	}
	all := make(nametable.Table)
	for _, pkg := range slices.Sorted(maps.Keys(config.archives)) {
		encoded, err := readMember(config.archives[pkg], namesMember)
		if err != nil {
			return err
		}
		names, err := nametable.Decode(string(encoded))
		if err != nil {
			return fmt.Errorf("package %s: %w", pkg, err)
		}
		for file, calls := range names {
			all[file] = append(all[file], calls...)
		}
	}
	// The table can be longer than an argument may be, so it goes into a file of arguments.
	arguments := filepath.Join(filepath.Dir(configPath), "otelstats.args")
	if err := os.WriteFile(arguments, []byte("-X\ninternal/sync.LockNames="+all.Encode()+"\n"), 0o600); err != nil {
		return err
	}
	return become(s.tool, append([]string{"@" + arguments}, s.args...))
}
