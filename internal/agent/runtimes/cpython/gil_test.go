package cpython

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestWaitersDoNotDependOnTheConditionVariable(t *testing.T) {
	const conditionAt, owner, users = 32, 8, 12
	for name, c := range map[string]struct {
		words map[int]uint32
		want  int
	}{
		// In glibc 2.41, __wrefs is at 28, and a counter at its old place can look like it.
		"idle":                   {map[int]uint32{conditionAt + 28: 2, conditionAt + 36: 10}, 0},
		"three wait":             {map[int]uint32{gilLockedAt: 1, gilMutexAt + users: 3}, 3},
		"the mutex has an owner": {map[int]uint32{gilMutexAt: 1, gilMutexAt + owner: 77, gilMutexAt + users: 3}, 2},
		"one has had to give up": {map[int]uint32{gilLockedAt: 1, gilMutexAt + users: 2, gilSwitchMutexAt + users: 1}, 3},
		"it is changing hands":   {map[int]uint32{gilMutexAt + users: 3, gilSwitchMutexAt + users: 1}, 3},
	} {
		image := make([]byte, gilSize)
		for at, word := range c.words {
			binary.NativeEndian.PutUint32(image[at:], word)
		}
		in, m := new(interpreter), peek.NewMemory(bytes.NewReader(image))
		g := gil{interpreter: in, stacks: stackReader{interpreter: in}}
		fixture.Equal(t, name, g.Sample(m).Waiters, c.want)
		fixture.Check(t, m.Err())
	}
}

func TestOrigins(t *testing.T) {
	for frame, want := range map[[3]string]origin{
		{"shop.views", "cart", "/srv/shop/views.py"}:                                     fromApplication,
		{"__main__", "work", "<string>"}:                                                 fromApplication,
		{"__main__", "main", "/usr/local/bin/backup"}:                                    fromApplication,
		{"flask.app", "Flask.run", "/srv/.venv/lib/python3.14/site-packages/flask/a.py"}: fromPackage,
		{"yaml", "load", "/usr/lib/python3/dist-packages/yaml/__init__.py"}:              fromPackage,
		{"re", "match", "/usr/lib64/python3.12/re/__init__.py"}:                          fromPython,
		{"os", "walk", "<frozen os>"}:                                                    fromPython,
		{"shop.models", "Cart.__init__", "<string>"}:                                     fromPython,
		{"__main__", "<module>", "/srv/.venv/bin/gunicorn"}:                              fromPython,
	} {
		fixture.Equal(t, fmt.Sprint(frame), originOf(frame[0], frame[1], frame[2]), want)
	}
}

// lineTable and the lines below are a function's co_linetable and co_lines() in CPython 3.14.
const lineTable = "8000db0a0b8051d804058021e004058021f44e020003048041d80304f603010306f15502000b0cf1580200090a"

func TestLines(t *testing.T) {
	table, err := hex.DecodeString(lineTable)
	fixture.Check(t, err)
	var offset uint64
	for _, lines := range [][2]int{{2, 1}, {12, 2}, {16, 3}, {20, 5}, {32, 76}, {34, 77}, {48, 76}, {52, 2}, {56, 78}} {
		for end, line := uint64(lines[0]), lines[1]; offset < end; offset += 2 {
			fixture.Equal(t, fmt.Sprint("the line at ", offset), lineAt(table, 1, offset), line)
		}
	}
	fixture.Equal(t, "past the end", lineAt(table, 1, offset), 0)
}

func FuzzLineTable(f *testing.F) {
	table, _ := hex.DecodeString(lineTable)
	f.Add(table, uint64(20))
	f.Fuzz(func(t *testing.T, table []byte, offset uint64) {
		const mostBytesPerEntry = 16
		if line := lineAt(table, 1, offset); line != 0 && offset >= mostBytesPerEntry*uint64(len(table)) {
			t.Errorf("a table of %d bytes has the line %d at %d", len(table), line, offset)
		}
	})
}
