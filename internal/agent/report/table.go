// Package report summarizes inputs as tables, compares two sets of them, and prints the result.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// A Unit is what a value counts. These are public, in the JSON form.
type Unit string

// The units.
const (
	Count       Unit = "1"
	Bytes       Unit = "By"
	Nanoseconds Unit = "ns"
)

// A Kind determines how a table's rows are ordered, and how they are drawn.
type Kind string

// The kinds.
const (
	Fixed     Kind = "fixed"     // always in the same order
	Histogram Kind = "histogram" // by bucket, with no gaps
	Ranking   Kind = "ranking"   // largest first
)

// A Report is a list of tables. Its JSON form is public.
type Report struct {
	Compared bool    `json:"compared"`
	Tables   []Table `json:"tables"`
	// Notes are sentences on what the tables omit. They hold no text from an input.
	Notes []string `json:"notes,omitempty"`
}

// Join returns the reports as one.
func Join(reports ...Report) (all Report) {
	for _, r := range reports {
		all.Tables, all.Notes = append(all.Tables, r.Tables...), append(all.Notes, r.Notes...)
	}
	return all
}

// note adds a note, if it applies.
func (r *Report) note(applies bool, format string, args ...any) {
	if applies {
		r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
	}
}

// A Table is one group of values.
type Table struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Kind  Kind   `json:"kind"`
	Rows  []Row  `json:"rows"`

	// The headings of the columns for Name, Value and Count.
	name, value, count string
	// hasForeignTitle means that the title holds names from the input.
	hasForeignTitle bool
}

// fixed returns a table of rows in the given order. Value is the heading of their values.
func fixed(id, title, value string, rows ...Row) Table {
	return Table{ID: id, Title: title, Kind: Fixed, value: value, Rows: rows}
}

// ranking returns a table of rows that are in order already. Name and value are the headings of its columns.
func ranking(id, title, name, value string, rows []Row) Table {
	return Table{ID: id, Title: title, Kind: Ranking, name: name, value: value, Rows: rows}
}

// withCounts returns t with a column for the counts of its rows.
func (t Table) withCounts(heading string) Table {
	t.count = heading
	return t
}

// A Row is one measurement. A value that the input lacks is nil.
type Row struct {
	Name   string   `json:"name"`
	Unit   Unit     `json:"unit"`
	Value  *int64   `json:"value"`
	Share  *float64 `json:"share,omitempty"`
	Count  *int64   `json:"count,omitempty"`
	Base   *int64   `json:"base,omitempty"`
	Change *int64   `json:"change,omitempty"`
	Cells  []Cell   `json:"cells,omitempty"`
}

// A Cell is a row's part of a further column. It has either a value or a text.
type Cell struct {
	Column string `json:"column"`
	Unit   Unit   `json:"unit,omitempty"`
	Value  *int64 `json:"value,omitempty"`
	Text   string `json:"text,omitempty"`
}

func number[N ~int64](column string, unit Unit, value N) Cell {
	return Cell{Column: column, Unit: unit, Value: new(int64(value))}
}

func label(column, text string) Cell { return Cell{Column: column, Text: text} }

func row(name string, unit Unit, value int64) Row { return Row{Name: name, Unit: unit, Value: &value} }

// of sets the row's share of a total, unless that is zero.
func (r Row) of(total int64) Row {
	if total > 0 {
		r.Share = new(float64(*r.Value) / float64(total))
	}
	return r
}

func value(p *int64) int64 {
	if p == nil {
		return 0
	}
	return *p
}

// histogram returns a row for every bucket, so that two histograms can be compared row by row.
// Bucket i has the values up to 1<<i.
func histogram[N int64 | uint64](id, title, bound string, buckets []N) Table {
	t := Table{ID: id, Title: title, Kind: Histogram, name: bound, value: "Count"}
	var total int64
	for _, n := range buckets {
		total += int64(n)
	}
	for i, n := range buckets {
		t.Rows = append(t.Rows, row(strconv.FormatUint(1<<i, 10), Count, int64(n)).of(total))
	}
	return t
}

// ranked returns a row for each positive value, largest first. The rows have shares, unless total is zero.
func ranked(values map[string]int64, unit Unit, total int64) (rows []Row) {
	for name, value := range values {
		if value > 0 {
			rows = append(rows, row(name, unit, value).of(total))
		}
	}
	return rank(rows)
}

// size returns the larger of the row's two values.
func (r Row) size() int64 { return max(value(r.Value), value(r.Base)) }

// rank sorts rows by their size, and returns them.
func rank(rows []Row) []Row {
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(cmp.Compare(b.size(), a.size()), cmp.Compare(a.Name, b.Name))
	})
	return rows
}

// Top returns r as it is to be printed: with n rows in each ranking,
// without the empty buckets at the ends of each histogram, and without the tables that have no rows.
func (r Report) Top(n int) Report {
	out := Report{Compared: r.Compared, Tables: []Table{}, Notes: r.Notes}
	for _, t := range r.Tables {
		if t.Kind == Ranking {
			t.Rows = t.Rows[:min(n, len(t.Rows))]
		}
		if t.Kind == Histogram {
			t.Rows = trimEmpty(t.Rows)
		}
		if len(t.Rows) > 0 {
			out.Tables = append(out.Tables, t)
		}
	}
	return out
}

func trimEmpty(rows []Row) []Row {
	for len(rows) > 0 && rows[0].size() == 0 {
		rows = rows[1:]
	}
	for len(rows) > 0 && rows[len(rows)-1].size() == 0 {
		rows = rows[:len(rows)-1]
	}
	return rows
}
