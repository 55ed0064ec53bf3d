package report

// Peaks is a table of the most JIT memory that each process held.
func Peaks(bytesByProcess map[string]int64) Table {
	t := Table{ID: "process.peak", Title: "Peak JIT memory, as sampled", Kind: Ranking, name: "Process", value: "Bytes"}
	for name, bytes := range bytesByProcess {
		t.Rows = append(t.Rows, row(name, Bytes, bytes))
	}
	rank(t.Rows)
	return t
}

// Probe is what Julia's probe saw. The buffer's figures are bytes, and zero if it was never allocated.
type Probe struct {
	JITBytes, CompileNanoseconds int64
	Limit, PeakUsage, Samples    int64
	Filled                       bool
}

// Table returns p as a table.
func (p Probe) Table() Table {
	t := Table{ID: "julia.probe", Title: "Julia", Kind: Fixed, value: "Total", Rows: []Row{
		row("JIT bytes", Bytes, p.JITBytes), row("compile time", Nanoseconds, p.CompileNanoseconds),
	}}
	if p.Limit > 0 {
		peak := "profile buffer, peak bytes"
		if p.Filled {
			peak += " (full: samples were lost)"
		}
		t.Rows = append(t.Rows, row("profile buffer, bytes", Bytes, p.Limit), row(peak, Bytes, p.PeakUsage).of(p.Limit), row("profile samples", Count, p.Samples))
	}
	return t
}
