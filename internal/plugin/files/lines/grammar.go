package lines

import (
	"errors"
	"regexp"
	"sync"
)

// A Grammar reads the items of one format from a log, which may hold other formats and other output too.
type Grammar[T any] interface {
	// Claims reports whether a line begins an item, or is a detached part of one.
	Claims(line []byte) bool
	// Parse reads one item. The next line of in is line, which the Grammar has claimed.
	// Parse consumes at least part of that line, unless reading fails.
	Parse(in *Reader, line []byte) (T, error)
}

var (
	// ErrNoItem is returned by a Grammar that has consumed text which is neither an item nor malformed.
	ErrNoItem = errors.New("no item")
	// ErrUnclaimed is returned by [NextItem] for a line that it leaves to another format.
	ErrUnclaimed = errors.New("line is in another format")
)

// NextItem returns the next item that g finds, and skips the lines that g does not claim.
//
// If in is shared, NextItem considers the next line only, and may return [ErrUnclaimed] or [ErrNoItem].
func NextItem[T any](in *Reader, g Grammar[T]) (item T, err error) {
	for {
		line, err := in.Peek()
		switch {
		case err != nil:
			return item, err
		case g.Claims(line):
			if item, err := g.Parse(in, line); in.Shared || !errors.Is(err, ErrNoItem) {
				return item, err
			}
		case in.Shared:
			return item, ErrUnclaimed
		default:
			in.Skip()
		}
	}
}

// A Pattern is a regular expression that is compiled at its first use. As a package-level variable it needs
// no initializer, so a program that reads no files neither links it nor compiles it.
type Pattern struct {
	Expr string

	once     sync.Once
	compiled *regexp.Regexp
}

// Regexp returns the compiled expression.
func (p *Pattern) Regexp() *regexp.Regexp {
	p.once.Do(func() { p.compiled = regexp.MustCompile(p.Expr) })
	return p.compiled
}
