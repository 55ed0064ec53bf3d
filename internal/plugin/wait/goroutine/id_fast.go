//go:build (amd64 || arm64) && gc && !purego && !otelstats_injected

package goroutine

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// descriptor returns the runtime's record of the calling goroutine. The runtime
// gives that to a later goroutine when this one ends, so its address is no identity.
func descriptor() unsafe.Pointer

// A descriptorStart is the part of that record in which the goroutine's number is searched for.
type descriptorStart [32]uint64

// idWord is where the number stands, or 0 if it was not found. It is set before any goroutine has a span.
var idWord int

// idByShape returns a number that no other goroutine has. If the runtime's
// own cannot be read, that holds only among the live goroutines.
func idByShape() uint64 {
	if idWord == 0 {
		return uint64(uintptr(descriptor()))
	}
	return (*descriptorStart)(descriptor())[idWord]
}

// findGoroutineID finds the one word that, in each of several goroutines, equals the number in its stack trace.
func findGoroutineID() {
	const witnesses = 3
	var candidates []int
	for word := range len(descriptorStart{}) {
		candidates = append(candidates, word)
	}
	for range witnesses {
		done := make(chan struct{})
		go func() {
			defer close(done)
			printed, words := printedID(), (*descriptorStart)(descriptor())
			candidates = slices.DeleteFunc(candidates, func(word int) bool { return words[word] != printed })
		}()
		<-done
	}
	if len(candidates) == 1 {
		idWord = candidates[0]
	}
}

// printedID reads the number in "goroutine 18 [running]:".
func printedID() uint64 {
	trace := make([]byte, 64)
	rest := strings.TrimPrefix(string(trace[:runtime.Stack(trace, false)]), "goroutine ")
	digits, _, _ := strings.Cut(rest, " ")
	number, _ := strconv.ParseUint(digits, 10, 64) // A failure gives 0, which matches no single word.
	return number
}
