package vernier

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// tables holds a thread's stacks, as columns of indexes into one another.
type tables struct {
	strings []string
	funcs   struct{ name, fileName []int32 }
	frames  struct{ function, line []int32 }
	// A stack is a frame and the caller's stack, its prefix. The prefix is none at the root.
	// Vernier 1.1.1 leaves the frame none for a thread that it never saw run.
	stacks struct{ frame, prefix, category []int32 }
}

func outOfRange(column string, index int64, length int) error {
	return fmt.Errorf("%s has the index %d, out of range for %d entries", column, index, length)
}

// check makes sure that every index in the tables can be followed.
func (t *tables) check() error {
	funcs, frames, stacks := &t.funcs, &t.frames, &t.stacks
	if len(funcs.name) != len(funcs.fileName) || len(frames.function) != len(frames.line) ||
		len(stacks.frame) != len(stacks.prefix) || len(stacks.frame) != len(stacks.category) {
		return errors.New("the columns of funcTable, frameTable or stackTable differ in length")
	}
	for _, c := range []struct {
		name    string
		indexes []int32
		lowest  int32
		length  int
	}{
		{"funcTable.name", funcs.name, 0, len(t.strings)},
		{"funcTable.fileName", funcs.fileName, 0, len(t.strings)},
		{"frameTable.func", frames.function, 0, len(funcs.name)},
		{"stackTable.frame", stacks.frame, none, len(frames.function)},
		{"stackTable.prefix", stacks.prefix, none, len(stacks.prefix)},
	} {
		for _, i := range c.indexes {
			if i < c.lowest || int(i) >= c.length {
				return outOfRange(c.name, int64(i), c.length)
			}
		}
	}
	return nil
}

// site returns the place of a frame, or the zero Site for none.
func (t *tables) site(frame int32) Site {
	if frame == none {
		return Site{}
	}
	f := t.frames.function[frame]
	line := int(t.frames.line[frame])
	return Site{Function: t.strings[t.funcs.name[f]], File: t.strings[t.funcs.fileName[f]], Line: line}
}

func (t *tables) isRuby(frame int32) bool {
	file := t.site(frame).File
	return frame != none && file != "<cfunc>" && !strings.HasPrefix(file, "<internal:")
}

// rubyFrames returns each stack's innermost Ruby frame, or its leaf if it has none. It visits each stack once.
func (t *tables) rubyFrames() ([]int32, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	const unvisited, visiting = -2, -3
	found := slices.Repeat([]int32{unvisited}, len(t.stacks.frame))
	var path []int32
	for leaf := range int32(len(found)) {
		// Climb to a stack whose answer is known, or past the root.
		at := leaf
		for path = path[:0]; at != none && found[at] == unvisited; at = t.stacks.prefix[at] {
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
		// On the way back down, each stack has its caller's answer unless its own frame is Ruby's.
		for _, stack := range slices.Backward(path) {
			if own := t.stacks.frame[stack]; t.isRuby(own) {
				frame = own
			}
			found[stack] = frame
		}
	}
	for stack, frame := range found {
		if frame == none {
			found[stack] = t.stacks.frame[stack]
		}
	}
	return found, nil
}
