// Package gobuild builds Go programs that report their waits.
//
// The go command runs each of its tools through [Toolexec], which changes these steps:
//
//   - Compiling a package that has a patch. The compiler gets edited
//     copies of some files, and one added file. See patches.go and rules.go.
//   - Compiling any package that takes locks. The package is type-checked to learn which lock each call
//     takes, and the result is stored in its archive, where the build cache keeps it. See names.go.
//   - Compiling package main. It gets an import of an empty stand-in for the engine. See inject.go.
//   - Linking. The names from all the archives become one string in the binary. The engine is compiled
//     against the program's own archives, and takes the stand-in's place. See link.go and builder.go.
//
// So no module is added to the build, and no version is raised. The go command's own -overlay
// flag would be simpler, but refuses files in the module cache. Its -modfile flag refuses a workspace.
package gobuild
