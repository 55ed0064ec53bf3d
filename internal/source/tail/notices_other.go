//go:build !linux

package tail

// notices tells nothing here, so a change in a large folder waits for the listing.
type notices struct{}

func (notices) start() bool                           { return false }
func (notices) watch(string)                          {}
func (notices) read() (paths []string, complete bool) { return nil, true }
func (notices) close()                                {}
