// Command otelstats exports and reports what CPython, Julia, Ruby and other runtimes
// know about their JITs, locks and profilers. Run "otelstats --help" for its usage.
package main

import (
	"os"

	"github.com/otelstatsgo/otelstats-go/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
