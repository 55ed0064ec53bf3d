package goroutine

// A Stack holds return addresses, innermost first. It has room for 32 frames of the program beside our own.
//
// It may differ from what [runtime.Callers] gives: one address can stand for several inlined calls,
// and the compiler's wrappers are not left out. Package callsite reads both forms.
type Stack struct {
	depth int
	pcs   [40]uintptr
}

// Capture replaces s by the calling goroutine's stack.
func (s *Stack) Capture() {
	s.depth = callers(s.pcs[:])
}

// PCs returns the addresses. They are valid until the next call of Capture.
func (s *Stack) PCs() []uintptr {
	return s.pcs[:s.depth]
}
