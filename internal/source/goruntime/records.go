package goruntime

import "github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"

// records returns all of a profile that may grow while it is read.
func records[R any](read func([]R) (n int, ok bool)) []R {
	var all []R
	for {
		n, ok := read(all)
		if ok {
			return all[:n]
		}
		all = make([]R, n+n/8+16)
	}
}

// A siteCache spares a collection from resolving the stacks that it has met before.
type siteCache map[[32]uintptr]callsite.Site

func (c siteCache) of(stack [32]uintptr) callsite.Site {
	const maxStacks = 1 << 14 // 5 MB
	s, ok := c[stack]
	if !ok {
		if s = callsite.Application(new(stack)[:]); len(c) < maxStacks {
			c[stack] = s
		}
	}
	return s
}
