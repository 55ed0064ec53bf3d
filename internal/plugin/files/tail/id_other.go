//go:build !unix

package tail

import (
	"os"
	"path/filepath"
)

// An ID is a file's absolute path here, so a file that is renamed is recognized only as a copy of itself.
type ID string

// ID returns the file's identity.
func (e Entry) ID() ID {
	if path, err := filepath.Abs(e.Path); err == nil {
		return ID(path)
	}
	return ID(e.Path)
}

func isDeleted(*os.File) bool { return false }

func openFileBudget() int { return maxOpenWithoutItems }
