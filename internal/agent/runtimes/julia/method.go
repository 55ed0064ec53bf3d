package julia

import (
	"encoding/binary"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// methodOf returns the name of the outermost method that a task compiles, or "". The task is inside the given number
// of calls of jl_type_infer, or else in LLVM.
//
// The method is among the task's roots for the garbage collector. The roots are in a list of frames on its stack,
// which changes while it is read, so each object's type is validated.
func (c *compiler) methodOf(m *peek.Memory, task uint64, inferences int) string {
	// A frame's header is four times the number of its roots, plus one if they are the addresses of variables.
	const oneVariable = 1<<2 | 1
	const maxLLVMFrames, maxInferenceFrames = 4, 2048
	isInferring, left, infer := inferences > 0, maxLLVMFrames, uint64(0)
	if isInferring {
		left, infer = maxInferenceFrames, m.Uint64(c.inferFunction)
	}
	frame, word := make([]byte, 4*8), binary.NativeEndian.Uint64
	for next := m.Uint64(task + c.layout.roots); next != 0 && left > 0; left-- {
		m.Read(frame, next)
		header, first, second := word(frame), word(frame[16:]), word(frame[24:])
		next = word(frame[8:])
		switch {
		case isInferring && header%4 == 0 && first == infer:
			// Each call of jl_type_infer roots the inference function and the method instance.
			if inferences--; inferences == 0 {
				return methodName(m, second)
			}
		case !isInferring && header == oneVariable:
			// jl_compile_method_internal keeps the code instance in a variable.
			if object := m.Attempt().Uint64(first); isA(m, object, "CodeInstance") {
				return methodName(m, m.Uint64(object))
			}
		}
	}
	return ""
}

// methodName follows first fields: from an instance to its method, and from there to a symbol.
func methodName(m *peek.Memory, instance uint64) string {
	method := m.Uint64(instance)
	if !isA(m, instance, "MethodInstance") || !isA(m, method, "Method") {
		return ""
	}
	return text.Name(symbolText(m, m.Uint64(method)))
}

// isA reports whether an object has the named type. The word before an object is its type, with flags in the low bits.
func isA(m *peek.Memory, object uint64, typeName string) bool {
	const flags = 0xf
	m = m.Attempt()
	dataType := m.Uint64(object-8) &^ flags
	return symbolText(m, m.Uint64(m.Uint64(dataType))) == typeName
}

func symbolText(m *peek.Memory, symbol uint64) string {
	const textAt = 24 // after the two links of its tree, and its hash
	return m.Name(symbol + textAt)
}
