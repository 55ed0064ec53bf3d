package gobuild

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/version"
	"github.com/otelstatsgo/otelstats-go/internal/wait/nametable"
)

// olderEngine is a package of the releases of the library that know only version 1 of the hook.
const olderEngine = version.Module + "/internal/source/locks"

// link runs the linker with the lock names of all the program's packages.
func (s *step) link() error {
	configPath := s.flag("-importcfg")
	config, err := readImportConfig(configPath)
	if err != nil {
		return err
	}
	var joined strings.Builder
	for _, pkg := range slices.Sorted(maps.Keys(config.archives)) {
		index, err := readMember(config.archives[pkg], namesMember)
		if err != nil {
			return err
		}
		joined.Write(index)
	}
	names := nametable.Index(joined.String())
	settings := "-X\ninternal/sync.LockIndex=" + string(names) + "\n"
	if config.archives[olderEngine] != "" {
		settings += "-X\ninternal/sync.LockNames=" + names.Table().JSON() + "\n"
	}
	// The table can be longer than an argument may be, so it goes into a file of arguments.
	arguments := filepath.Join(filepath.Dir(configPath), "otelstats.args")
	if err := os.WriteFile(arguments, []byte(settings), 0o600); err != nil {
		return err
	}
	return become(s.tool, append([]string{"@" + arguments}, s.args...))
}
