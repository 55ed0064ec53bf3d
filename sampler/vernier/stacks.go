package vernier

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// tables holds a thread's stacks, as columns of indexes into one another.
type tables struct {
	Strings column[string] `json:"stringArray"`
	Funcs   struct {
		Name     indexes `json:"name"`
		FileName indexes `json:"fileName"`
	} `json:"funcTable"`
	Frames struct {
		Func indexes `json:"func"`
		Line indexes `json:"line"`
	} `json:"frameTable"`
	// A stack is a frame and the caller's stack, its prefix. The prefix is none at the root.
	// Vernier 1.1.1 leaves the frame none for a thread that it never saw run.
	Stacks struct {
		Frame    indexes `json:"frame"`
		Prefix   indexes `json:"prefix"`
		Category indexes `json:"category"`
	} `json:"stackTable"`
}

func outOfRange(column string, index int32, length int) error {
	return fmt.Errorf("%s has the index %d, out of range for %d entries", column, index, length)
}

// check returns an error unless every index in the tables is in range.
func (t *tables) check() error {
	funcs, frames, stacks := &t.Funcs, &t.Frames, &t.Stacks
	if funcs.Name.length != funcs.FileName.length || frames.Func.length != frames.Line.length ||
		stacks.Frame.length != stacks.Prefix.length || stacks.Frame.length != stacks.Category.length {
		return errors.New("the columns of funcTable, frameTable or stackTable differ in length")
	}
	if frames.Func.length > maxNames {
		return fmt.Errorf("%w: frameTable has over %d rows", lines.ErrLimit, maxNames)
	}
	for _, c := range []struct {
		name    string
		indexes *indexes
		lowest  int32
		length  int
	}{
		{"funcTable.name", &funcs.Name, 0, t.Strings.length},
		{"funcTable.fileName", &funcs.FileName, 0, t.Strings.length},
		{"frameTable.func", &frames.Func, 0, funcs.Name.length},
		{"stackTable.frame", &stacks.Frame, none, frames.Func.length},
		{"stackTable.prefix", &stacks.Prefix, none, stacks.Prefix.length},
		{"stackTable.category", &stacks.Category, none, maxCategories},
	} {
		for _, i := range c.indexes.all() {
			if i < c.lowest || int(i) >= c.length {
				return outOfRange(c.name, i, c.length)
			}
		}
	}
	return nil
}

// site returns the source location of a frame, or the zero Site for none.
func (t *tables) site(frame int32) Site {
	if frame == none {
		return Site{}
	}
	f := int(t.Frames.Func.at(int(frame)))
	return Site{
		Function: t.Strings.at(int(t.Funcs.Name.at(f))), File: t.Strings.at(int(t.Funcs.FileName.at(f))),
		Line: max(int(t.Frames.Line.at(int(frame))), 0),
	}
}

// An origin classifies a source file. A site is attributed to the frame with the highest origin.
type origin uint8

const (
	interpreter origin = iota
	library
	application
)

// originOf recognizes the prefixes by which Vernier shortens paths, and the directories that it leaves as they are.
func originOf(file string) origin {
	switch {
	case file == "<cfunc>", strings.HasPrefix(file, "<internal:"):
		return interpreter
	case strings.HasPrefix(file, "gem:"), strings.HasPrefix(file, "rubylib:"),
		strings.Contains(file, "/gems/"), strings.Contains(file, "/lib/ruby/"):
		return library
	}
	return application
}

// siteFrames returns each stack's innermost frame of the highest origin. It visits each stack once.
func (t *tables) siteFrames() ([]int32, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	origins := make([]origin, t.Strings.length)
	for i, s := range t.Strings.all() {
		origins[i] = originOf(s)
	}
	originAt := func(frame int32) origin {
		if frame == none {
			return interpreter
		}
		return origins[t.Funcs.FileName.at(int(t.Frames.Func.at(int(frame))))]
	}

	const unvisited, visiting = -2, -3
	found := slices.Repeat([]int32{unvisited}, t.Stacks.Frame.length)
	var path []int32
	for leaf := range int32(len(found)) {
		// Climb to a stack whose result is known, or past the root.
		at := leaf
		for path = path[:0]; at != none && found[at] == unvisited; at = t.Stacks.Prefix.at(int(at)) {
			found[at] = visiting
			path = append(path, at)
		}
		frame := int32(none)
		if at != none {
			frame = found[at]
		}
		if frame == visiting {
			return nil, fmt.Errorf("stackTable.prefix has a loop through stack %d", at)
		}
		// On the way back down, each stack has its caller's result unless its own frame ranks as high.
		for _, stack := range slices.Backward(path) {
			if own := t.Stacks.Frame.at(int(stack)); originAt(own) >= originAt(frame) {
				frame = own
			}
			found[stack] = frame
		}
	}
	return found, nil
}
