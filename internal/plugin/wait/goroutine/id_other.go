//go:build !((amd64 || arm64) && gc && !purego && !otelstats_injected)

package goroutine

// idByShape cannot distinguish goroutines here. So a goroutine that outlives the span in which
// it was started counts as working for the span around that one, for as long as that is open.
func idByShape() uint64 { return 0 }

func findGoroutineID() {}
