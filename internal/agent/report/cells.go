package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const absent = "-"

// A column is a table's column as text, with its heading first.
type column struct {
	cells   []string
	right   bool // aligned
	foreign bool // it holds names from the input
}

// columns lays out t. Names from the input come last, since they can be of any width.
func (t Table) columns(compared bool) []column {
	var columns []column
	put := func(c column, heading string, cell func(Row) string) {
		c.cells = []string{heading}
		for _, r := range t.Rows {
			c.cells = append(c.cells, cell(r))
		}
		if slices.ContainsFunc(c.cells[1:], func(s string) bool { return s != "" }) {
			columns = append(columns, c)
		}
	}
	add := func(heading string, cell func(Row) string) { put(column{right: true}, heading, cell) }
	name := func(r Row) string { return r.Name }
	switch t.Kind {
	case Fixed:
		put(column{}, t.name, name)
	case Histogram:
		add(t.name, func(r Row) string { return group(r.Name) })
	case Ranking:
	}
	if compared {
		add("Base", func(r Row) string { return format(r.Base, r.Unit) })
		add("Head", func(r Row) string { return format(r.Value, r.Unit) })
		add("Change", change)
	} else {
		add(t.value, func(r Row) string { return format(r.Value, r.Unit) })
	}
	add("Share", share)
	if t.count != "" {
		add(t.count, func(r Row) string { return format(r.Count, Count) })
	}
	for _, first := range t.furtherColumns() {
		put(column{right: first.Value != nil, foreign: first.Value == nil}, first.Column, func(r Row) string {
			return r.cell(first.Column)
		})
	}
	switch t.Kind {
	case Histogram:
		put(column{}, "", t.bar())
	case Ranking:
		put(column{foreign: true}, t.name, name)
	case Fixed:
	}
	return columns
}

// furtherColumns returns the first [Cell] of each column.
func (t Table) furtherColumns() (first []Cell) {
	for _, r := range t.Rows {
		for _, c := range r.Cells {
			if !slices.ContainsFunc(first, func(known Cell) bool { return known.Column == c.Column }) {
				first = append(first, c)
			}
		}
	}
	return first
}

func (r Row) cell(column string) string {
	i := slices.IndexFunc(r.Cells, func(c Cell) bool { return c.Column == column })
	switch {
	case i < 0:
		return ""
	case r.Cells[i].Value == nil:
		return r.Cells[i].Text
	}
	return format(r.Cells[i].Value, r.Cells[i].Unit)
}

func format(v *int64, unit Unit) string {
	switch {
	case v == nil:
		return absent
	case unit == Nanoseconds && *v > 0 && *v < 10_000:
		return strconv.FormatFloat(float64(*v)/1e6, 'f', 4, 64) + " ms"
	case unit == Nanoseconds:
		whole, fraction, _ := strings.Cut(strconv.FormatFloat(float64(*v)/1e6, 'f', 2, 64), ".")
		return group(whole) + "." + fraction + " ms"
	}
	return group(strconv.FormatInt(*v, 10))
}

// group puts commas between the thousands.
func group(digits string) string {
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func share(r Row) string {
	if r.Share == nil {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100**r.Share)
}

func change(r Row) string {
	if r.Change == nil {
		return absent
	}
	s := format(r.Change, r.Unit)
	if *r.Change > 0 {
		s = "+" + s
	}
	if *r.Change != 0 && *r.Base > 0 {
		s += fmt.Sprintf(" (%+.1f%%)", 100*float64(*r.Change)/float64(*r.Base))
	}
	return s
}

// bar returns a function that draws a row's value against the table's largest.
func (t Table) bar() func(Row) string {
	const width = 30
	var most int64 = 1
	for _, r := range t.Rows {
		most = max(most, value(r.Value))
	}
	return func(r Row) string {
		return strings.Repeat("█", int(math.Ceil(width*float64(value(r.Value))/float64(most))))
	}
}
