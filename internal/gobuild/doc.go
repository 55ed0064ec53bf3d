// Package gobuild builds Go programs whose sync locks report their waits.
//
// The go command runs each of its tools through [Toolexec], which changes three steps:
//
//   - Compiling sync and internal/sync. The compiler gets patched copies of two of the toolchain's own files,
//     and one added file for each package. See patch.go.
//   - Compiling any package that takes locks. The package is type-checked to learn which lock each call
//     takes, and the result is stored in its archive, where the build cache keeps it. See names.go.
//   - Linking. The names from all the archives become one string in the binary. See link.go.
//
// The go command's own -overlay flag would be simpler, but refuses a toolchain that lies in the module cache.
package gobuild
