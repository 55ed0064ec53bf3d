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

// Figures returns a table of the given rows, in that order.
func Figures(id, title string, rows ...Row) Table {
	return Table{ID: id, Title: title, Kind: Fixed, value: "Total", Rows: rows}
}

// Figure returns a row. Its share is of the given total, unless that is zero.
func Figure(name string, unit Unit, value, total int64) Row {
	return row(name, unit, value).of(total)
}
