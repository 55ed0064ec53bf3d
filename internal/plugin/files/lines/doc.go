// Package lines reads text files as users save them, within fixed limits. It is independent of any format.
package lines

import "errors"

// The limits on input. The largest real values seen are an 83 kB line and a 1.2 MB profile.
const (
	MaxLine = 16 << 20
	MaxSize = 1 << 30 // of decompressed gzip data, and of a JSON document
)

// ErrLimit is wrapped by the errors for input that exceeds a limit.
var ErrLimit = errors.New("too large")
