package files

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
)

// InstanceOf derives a service.instance.id, so that exporting the same paths again continues their series.
// Standard input is new each time, and gets none.
func InstanceOf(paths []string) string {
	if slices.Contains(paths, Stdin) {
		return ""
	}
	host, _ := os.Hostname() // the paths alone are enough
	var absolute []string
	for _, path := range paths {
		if abs, err := filepath.Abs(path); err == nil {
			path = abs
		}
		absolute = append(absolute, path)
	}
	slices.Sort(absolute)
	name := "file://" + host + strings.Join(slices.Compact(absolute), "\x00")
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte(name)).String()
}

func unique(paths []string) []string {
	seen := make(map[string]bool)
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		again := seen[path]
		seen[path] = true
		return again
	})
}
