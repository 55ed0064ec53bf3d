package sampler

import (
	"encoding/binary"
	"runtime"
)

// A Frame is a place in the source.
type Frame struct {
	Function string
	File     string
	Line     int
}

// goFrames resolves what [runtime.Callers] gave.
func goFrames(stack []uintptr) []Frame {
	out := make([]Frame, 0, len(stack))
	frames := runtime.CallersFrames(stack)
	for more := len(stack) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if f.Function != "" {
			out = append(out, Frame{f.Function, f.File, f.Line})
		}
	}
	return out
}

// appendKey appends bytes that identify a stack in a map.
func appendKey(key []byte, stack []uintptr) []byte {
	for _, pc := range stack {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	return key
}
