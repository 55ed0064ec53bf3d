package juliatrace_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

func ExampleReader() {
	r := juliatrace.NewReader(strings.NewReader("#=   12.5 ms =# precompile(Tuple{typeof(Base.sin), Int64}) # recompile\n"))
	s, err := r.Next()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Function(), s.Duration, s.Recompile)
	// Output: Base.sin 12.5ms true
}

func readAll(r io.Reader) (all []juliatrace.Statement, torn int, err error) {
	for reader := juliatrace.NewReader(r); ; {
		switch s, err := reader.Next(); {
		case errors.Is(err, io.EOF):
			return all, torn, nil
		case errors.Is(err, juliatrace.ErrTorn):
			torn++
		case err != nil:
			return all, torn, err
		default:
			all = append(all, s)
		}
	}
}

// The totals of these traces are checked through the report.
func TestRealTraces(t *testing.T) {
	for _, c := range fixture.Traces(t) {
		all, torn, err := readAll(iotest.HalfReader(bytes.NewReader(fixture.Read(t, c.Path))))
		fixture.Check(t, err)
		longest := 0
		for _, s := range all {
			longest = max(longest, len(s.Signature))
		}
		fixture.Equal(t, c.Name+": statements, torn and longest", []int{len(all), torn, longest}, []int{int(c.Statements), 0, c.Longest})
	}
}

func TestTornStatementsAreNeverGuessed(t *testing.T) {
	all, torn, err := readAll(bytes.NewReader(fixture.Read(t, fixture.Path(t, "julia/v112_torn_stderr.txt"))))
	fixture.Check(t, err)
	var total time.Duration
	for _, s := range all {
		total += s.Duration
	}
	fixture.Equal(t, "intact and torn", []int{len(all), torn}, []int{36, 11})
	fixture.Equal(t, "time", total, 1017300*time.Microsecond)
}

func TestTruncatedStatementIsTornOrWhole(t *testing.T) {
	const call = `#=   12.3 =# precompile(Tuple{typeof(Base.:(+)), Main.var"#1#2"{Int64}})`
	for cut := len("#=   12.3 =#"); cut < len(call); cut++ {
		if all, torn, _ := readAll(strings.NewReader(call[:cut])); len(all) != 0 || torn != 1 {
			t.Errorf("%q: got %v and %d torn", call[:cut], all, torn)
		}
	}
	if all, torn, _ := readAll(strings.NewReader(call + ` #= { "nested_levels": 0, "codegen_waiting_time": 4.`)); len(all) != 0 || torn != 1 {
		t.Errorf("a truncated trailer: got %v and %d torn", all, torn)
	}
}

func TestFunction(t *testing.T) {
	for signature, want := range map[string]string{
		`Tuple{typeof(Base.:(+)), Int64, Float64}`:                              "Base.:(+)",
		`Tuple{typeof(Core.kwcall), NamedTuple{(:a, :b), T}, typeof(M.f), Int}`: "M.f",
		`Tuple{Type{Base.Generator{I, F} where F where I}, Int}`:                "Base.Generator",
		`Tuple{Main.var"#f{,##0"{Int64}, Int}`:                                  `Main.var"#f{,##0"`,
	} {
		fixture.Equal(t, signature, juliatrace.Statement{Signature: signature}.Function(), want)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(fixture.Read(f, fixture.Path(f, "julia/DERIVED_all_variants.txt")))
	f.Add([]byte("precompile(Tuple{Val{Symbol(\"a\nb\")}, Val{'}'}})\n#= 1.0 ms =# precompile(Tuple{M.var\"x\\\"\ny\"})precompile(Tuple{A})\n"))
	f.Add(append(make([]byte, 513), "precompile(Tuple{A})\n"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		all, torn, err := readAll(bytes.NewReader(data))
		for _, s := range all {
			_ = s.Function()
			if s.Duration < 0 || s.Wait < 0 || s.Level < 0 || !strings.HasPrefix(s.Signature, "Tuple{") {
				t.Errorf("got %+v", s)
			}
		}
		again, tornAgain, errAgain := readAll(iotest.OneByteReader(bytes.NewReader(data)))
		if err == nil && errAgain == nil {
			fixture.Equal(t, "read byte by byte", again, all)
			fixture.Equal(t, "torn, byte by byte", tornAgain, torn)
		}
	})
}
