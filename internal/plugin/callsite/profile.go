package callsite

import "runtime"

// Application returns the site that represents a stack from [runtime.Callers] or a profile: the
// innermost frame outside the standard library, or else the innermost outside the runtime, or else any.
func Application(pcs []uintptr) Site {
	if site := firstSite(pcs, func(s Site) bool { return !s.IsMachinery() && !s.isStandard() }); site != (Site{}) {
		return site
	}
	if site := firstSite(pcs, func(s Site) bool { return !s.IsMachinery() }); site != (Site{}) {
		return site
	}
	return firstSite(pcs, func(Site) bool { return true })
}

// Allocator returns the site that represents an allocation: the
// innermost frame of the main module, or else the result of [Application].
func Allocator(pcs []uintptr) Site {
	if site := firstSite(pcs, Site.InProgram); site != (Site{}) {
		return site
	}
	return Application(pcs)
}

// firstSite returns the innermost site that matches. It bypasses frameCache, which a profile's stacks would bloat.
func firstSite(pcs []uintptr, matches func(Site) bool) Site {
	frames := runtime.CallersFrames(pcs)
	for {
		f, more := frames.Next()
		site := Site{f.Function, f.File, f.Line}
		if site.isInSource() && matches(site) {
			return site
		}
		if !more || site.endsStack() {
			return Site{}
		}
	}
}
