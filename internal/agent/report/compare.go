package report

import "slices"

// Compare returns head with base's value, and the change from it, in each row.
// The tables and rows that only base has come last.
func Compare(base, head Report) Report {
	tables := slices.Clone(head.Tables)
	for _, before := range base.Tables {
		i := slices.IndexFunc(tables, func(t Table) bool { return t.ID == before.ID })
		if i < 0 {
			i, tables = len(tables), append(tables, before)
			tables[i].Rows = nil
		}
		tables[i].Rows = compareRows(before.Rows, tables[i].Rows)
		if before.Kind == Ranking {
			rank(tables[i].Rows)
		}
	}
	return Report{Compared: true, Tables: tables}
}

func compareRows(base, head []Row) []Row {
	rows, index := slices.Clone(head), make(map[string]int)
	for i, r := range head {
		index[r.Name] = i
	}
	for _, r := range base {
		if i, found := index[r.Name]; found {
			rows[i].Base, rows[i].Change = r.Value, new(*rows[i].Value-*r.Value)
		} else {
			rows = append(rows, Row{Name: r.Name, Unit: r.Unit, Base: r.Value})
		}
	}
	return rows
}
