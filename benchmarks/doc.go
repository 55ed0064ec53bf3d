// Package benchmarks measures otelstats beside its peers, which so stay out of the library's go.mod.
// Run "make bench". Each benchmark names its contenders in an "impl" part, which the Makefile lists.
package benchmarks
