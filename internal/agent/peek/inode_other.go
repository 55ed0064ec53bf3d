//go:build !unix

package peek

import "os"

// HasInode always reports false on this platform.
func HasInode(*os.File, string) bool { return false }
