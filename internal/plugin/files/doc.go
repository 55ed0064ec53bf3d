// Package files finds inputs, detects their formats by content, and passes their items to a [Sink].
//
// Each format is a row in formats.go. A session reads one input, in the same way whether
// that is a complete file, a stream, or a growing file from package tail.
package files
