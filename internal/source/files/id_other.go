//go:build !unix

package files

import "path/filepath"

// A fileID is a file's absolute path here, so a file that is renamed counts as a new one.
type fileID string

func (f file) id() fileID {
	if path, err := filepath.Abs(f.path); err == nil {
		return fileID(path)
	}
	return fileID(f.path)
}
