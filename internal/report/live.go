package report

// Figures returns a table of the given rows, in that order.
func Figures(id, title string, rows ...Row) Table {
	return Table{ID: id, Title: title, Kind: Fixed, value: "Total", Rows: rows}
}

// Figure returns a row. Its share is of the given total, unless that is zero.
func Figure(name string, unit Unit, value, total int64) Row {
	return row(name, unit, value).of(total)
}
