package callsite

// ForgetStacks empties the cache of stacks, with all that has been resolved about them.
func ForgetStacks() { clear(recent[:]) }
