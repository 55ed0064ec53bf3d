// Package e2e holds the end-to-end tests, with a package for each subject:
//
//   - collector: the command and the library against a real Collector. It needs only Go.
//   - stack: the example and a fleet of hosts against the Collector, Prometheus and Jaeger.
//   - runtimes: the command against real Python, Ruby, Julia, Node, JVMs and others.
//   - waits: the accuracy of sampled waits in those runtimes. It needs an idle machine.
//   - build: instrumented builds of real programs.
//   - compat: rare build modes, and other projects' test suites in instrumented builds.
//   - install: each documented way to install the last commit.
//
// The directory backends pins the servers that stack builds. The Makefile shows which target runs each package.
package e2e
