package main

import (
	"encoding/binary"
	"slices"
)

// wasmModule assembles a WebAssembly module of n functions from i32 to i32.
// Function 0 is the recursive Fibonacci, function i calls function i/2, and the last is exported as "price".
func wasmModule(n int) []byte {
	const (
		i32, funcType                            = 0x7f, 0x60
		ifOp, elseOp, end, call, get, constant   = 0x04, 0x05, 0x0b, 0x10, 0x20, 0x41
		less, add, subtract, multiply            = 0x48, 0x6a, 0x6b, 0x6c
		types, functions, exports, codes, locals = 1, 3, 7, 10, 0
	)
	number := func(v int) []byte { return binary.AppendUvarint(nil, uint64(v)) }
	sized := func(parts ...[]byte) []byte {
		content := slices.Concat(parts...)
		return append(number(len(content)), content...)
	}

	bodies := sized([]byte{
		locals, get, 0, constant, 2, less, ifOp, i32, get, 0, elseOp,
		get, 0, constant, 1, subtract, call, 0, get, 0, constant, 2, subtract, call, 0, add, end, end,
	})
	for i := 1; i < n; i++ {
		arithmetic := slices.Repeat([]byte{get, 0, multiply, constant, byte(i % 64), add}, 1+i%16)
		bodies = append(bodies, sized([]byte{locals, get, 0, call}, number(i/2), arithmetic, []byte{end})...)
	}
	return slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		[]byte{types}, sized([]byte{1, funcType, 1, i32, 1, i32}),
		[]byte{functions}, sized(number(n), make([]byte, n)),
		[]byte{exports}, sized([]byte{1}, sized([]byte("price")), []byte{0}, number(n-1)),
		[]byte{codes}, sized(number(n), bodies))
}
