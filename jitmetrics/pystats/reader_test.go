package pystats_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
)

const (
	first = "opcode[BINARY_SLICE].specializable : 1\n"
	last  = "Rare event (watched_globals_modification): 0\n"
)

func ExampleReader() {
	dump := "opcode[BINARY_SLICE].specializable : 1\nJIT total memory size: 8192\nRare event (watched_globals_modification): 0\n"
	var sum pystats.Stats
	for r := pystats.NewReader(strings.NewReader(dump + "some other output\n" + dump)); ; {
		stats, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		sum.Add(stats)
	}
	fmt.Println(sum.Dumps, "dumps,", sum.Counters[pystats.Total], "bytes")
	// Output: 2 dumps, 16384 bytes
}

func readAll(r io.Reader) (sum pystats.Stats, problems error) {
	for reader := pystats.NewReader(r); ; {
		stats, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return sum, problems
		}
		problems = errors.Join(problems, err)
		if err != nil && !errors.Is(err, pystats.ErrBadDump) {
			return sum, problems
		}
		sum.Add(stats)
	}
}

func small(t testing.TB) []byte {
	return fixture.Read(t, fixture.Path(t, "cpython/a-small/py_stats/*"))
}

func TestTruncatedDumpIsNeverCounted(t *testing.T) {
	dump := small(t)
	for cut := len(first); cut < len(dump); cut++ {
		if cut < len(dump)-100 && cut%997 != 0 && (cut < len(dump)-1800 || cut%23 != 0) {
			continue
		}
		if sum, err := readAll(bytes.NewReader(dump[:cut])); sum.Dumps != 0 || !errors.Is(err, pystats.ErrBadDump) {
			t.Fatalf("cut at %d: got %d dumps and %v", cut, sum.Dumps, err)
		}
		// The next process's dump may directly follow the truncated line.
		if sum, err := readAll(io.MultiReader(bytes.NewReader(dump[:cut]), bytes.NewReader(dump))); sum.Counters[pystats.Total] != 36864 || err == nil {
			t.Fatalf("cut at %d, then whole: got %v and %v", cut, sum.Counters, err)
		}
	}
}

func TestReadsInAnyPieces(t *testing.T) {
	want, _ := readAll(bytes.NewReader(small(t)))
	got, err := readAll(iotest.OneByteReader(bytes.NewReader(small(t))))
	fixture.Check(t, err)
	fixture.Equal(t, "stats", got, want)
}

func TestUnknownAndMissingKeys(t *testing.T) {
	got, err := readAll(strings.NewReader(first + "JIT total memory size: 100\nJIT code size: 60\nJIT GOT size: 8\nStatus: warming up\n" + last))
	fixture.Check(t, err)
	fixture.Equal(t, "counters", got.Counters, map[pystats.Key]int64{pystats.Total: 100, pystats.Code: 60})
	fixture.Equal(t, "other", got.Other(), 40)
}

func TestGarbledDumps(t *testing.T) {
	for body, want := range map[string]string{
		"JIT code size: 8x\n":                          "at line 2, JIT code size is \"8x\"",
		"JIT code size: -1\n":                          "not a count",
		"JIT code size: 18446744073709551615\n":        "too large",
		"JIT code size: 1\nJIT code size: 1\n":         "two processes",
		"Trace length[3]: 1\n":                         "not a power of two",
		"Trace length[0]: 1\n":                         "not a power of two",
		"JIT total memory size: 1\nJIT code size: 2\n": "more than their total",
	} {
		sum, err := readAll(strings.NewReader(first + body + last + first + last))
		fixture.Equal(t, "the dump after it", sum.Dumps, 1)
		fixture.Contains(t, fmt.Sprint(err), want)
	}
}

func FuzzReader(f *testing.F) {
	f.Add([]byte(first + "JIT total memory size: 8192\nJIT code size: 1\nTrace total memory size[8192]: 1\n" + last))
	f.Add([]byte(`{"JIT total memory size": 5, "Trace length[4]": 2, "__nfiles__": 2, "_defines": {"a": [1]}}`))
	f.Add(fixture.Gzip([]byte(first + last)))
	f.Fuzz(func(t *testing.T, data []byte) {
		sum, _ := readAll(bytes.NewReader(data))
		for key, n := range sum.Counters {
			if n < 0 {
				t.Errorf("%s is %d", key, n)
			}
		}
		for key, h := range sum.Histograms {
			if h.Count() < 0 {
				t.Errorf("%s has a negative count", key)
			}
		}
	})
}
