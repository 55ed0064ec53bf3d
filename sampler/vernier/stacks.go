package vernier

import (
	"errors"
	"fmt"
	"strings"
)

// tables holds a thread's stacks.
type tables struct {
	StringArray []string
	FuncTable   struct{ Name, FileName []int }
	FrameTable  struct{ Func, Line []int }
	StackTable  struct {
		Frame, Category []int
		Prefix          []*int // the caller's stack, or nil at the root
	}
}

func outOfRange(column string, index, length int) error {
	return fmt.Errorf("%s has the index %d, out of range for %d entries", column, index, length)
}

// check makes sure that every index in the tables can be followed.
func (t *tables) check() error {
	funcs, frames, stacks := &t.FuncTable, &t.FrameTable, &t.StackTable
	if len(funcs.Name) != len(funcs.FileName) || len(frames.Func) != len(frames.Line) ||
		len(stacks.Frame) != len(stacks.Prefix) || len(stacks.Frame) != len(stacks.Category) {
		return errors.New("the columns of funcTable, frameTable or stackTable differ in length")
	}
	for _, c := range []struct {
		name    string
		indexes []int
		length  int
	}{
		{"funcTable.name", funcs.Name, len(t.StringArray)},
		{"funcTable.fileName", funcs.FileName, len(t.StringArray)},
		{"frameTable.func", frames.Func, len(funcs.Name)},
		{"stackTable.frame", stacks.Frame, len(frames.Func)},
	} {
		for _, i := range c.indexes {
			if i < 0 || i >= c.length {
				return outOfRange(c.name, i, c.length)
			}
		}
	}
	for _, p := range stacks.Prefix {
		if p != nil && (*p < 0 || *p >= len(stacks.Prefix)) {
			return outOfRange("stackTable.prefix", *p, len(stacks.Prefix))
		}
	}
	return nil
}

func (t *tables) site(frame int) Site {
	f := t.FrameTable.Func[frame]
	return Site{Function: t.StringArray[t.FuncTable.Name[f]], File: t.StringArray[t.FuncTable.FileName[f]], Line: t.FrameTable.Line[frame]}
}

// rubyFrames returns each stack's innermost Ruby frame, or its leaf if it has none. It visits each stack once.
func (t *tables) rubyFrames() ([]int, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	const none, unvisited, visiting = -1, -2, -3
	stacks := &t.StackTable
	frames := make([]int, len(stacks.Frame))
	for i := range frames {
		frames[i] = unvisited
	}
	var path []int
	for leaf := range frames {
		// Climb to a stack that is known, or past the root; then come back down.
		at := &leaf
		for ; at != nil && frames[*at] == unvisited; at = stacks.Prefix[*at] {
			frames[*at], path = visiting, append(path, *at)
		}
		frame := none
		if at != nil {
			if frame = frames[*at]; frame == visiting {
				return nil, fmt.Errorf("stackTable.prefix has a loop through stack %d", *at)
			}
		}
		for ; len(path) > 0; path = path[:len(path)-1] {
			stack := path[len(path)-1]
			if file := t.site(stacks.Frame[stack]).File; file != "<cfunc>" && !strings.HasPrefix(file, "<internal:") {
				frame = stacks.Frame[stack]
			}
			frames[stack] = frame
		}
	}
	for stack, frame := range frames {
		if frame == none {
			frames[stack] = stacks.Frame[stack]
		}
	}
	return frames, nil
}
