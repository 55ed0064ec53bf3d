package perfmap_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
)

func ExampleReader() {
	entry, err := perfmap.NewReader(strings.NewReader("7feb1f83001d 2a [JIT] block in <main>@app.rb:2\n")).Next()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(entry.Size, entry.Name)
	// Output: 42 [JIT] block in <main>@app.rb:2
}

// totals returns the entries, their bytes, and the bad lines.
func totals(data []byte) (t [3]int64) {
	for r := perfmap.NewReader(bytes.NewReader(data)); ; {
		switch e, err := r.Next(); {
		case errors.Is(err, perfmap.ErrMalformed):
			t[2]++
		case err != nil:
			return t
		default:
			t[0], t[1] = t[0]+1, t[1]+e.Size
		}
	}
}

func TestRealMaps(t *testing.T) {
	for name, want := range map[string][3]int64{"yjit_codegen": {17, 321}, "yjit_iseq": {7, 328}, "zjit": {3, 739}} {
		fixture.Equal(t, name, totals(fixture.Read(t, fixture.Path(t, "perfmaps/"+name+".map"))), want)
	}
}

func TestBadLinesAreSkipped(t *testing.T) {
	fixture.Equal(t, "totals", totals([]byte("1000 10 a\nnonsense\n1000 -1 b\n1000 ffffffffffffffff c\n2000 20\n3000 3")), [3]int64{2, 0x30, 4})
}

func TestNewlineInRegExpNameIsNotAnError(t *testing.T) {
	const text = "7fbc7c009980 368 RegExp.< src: 'first\na b\nthird+' flags: ''\n7fbc7c009d40 2a8 JS:*g\nnonsense\n"
	fixture.Equal(t, "totals", totals([]byte(text)), [3]int64{2, 0x368 + 0x2a8, 1})
}

func FuzzReader(f *testing.F) {
	f.Add([]byte("0x7f5edde30000 0x2a zjit::entry\r\n7f44baf7001d 4 [JIT] putself\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := perfmap.NewReader(bytes.NewReader(data))
		for e, err := r.Next(); !errors.Is(err, io.EOF) && (err == nil || errors.Is(err, perfmap.ErrMalformed)); e, err = r.Next() {
			if e.Size < 0 {
				t.Errorf("got %+v", e)
			}
		}
	})
}
