// Package e2e tests the built command and the example against real parts.
//
// The tests without a build tag need only Go: they run the Collector in process. Those with the tag
// e2e also build Prometheus and Jaeger, and use real Python, Ruby, Julia and Node. See "make e2e".
package e2e
