package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// Formats holds the ways to print a report, by name.
var Formats = map[string]func(Report) []byte{"text": Report.Text, "markdown": Report.Markdown, "json": Report.JSON}

// maxName is the length at which names are truncated for people to read.
const maxName = 160

// Text returns r for a terminal.
func (r Report) Text() []byte { return r.render(Table.text) }

// Markdown returns r as GitHub-flavored Markdown.
func (r Report) Markdown() []byte { return r.render(Table.markdown) }

// render returns the tables and then the notes, with blank lines between them.
func (r Report) render(table func(t Table, compared bool) string) []byte {
	var blocks []string
	for _, t := range r.Tables {
		blocks = append(blocks, table(t, r.Compared))
	}
	if len(r.Notes) > 0 {
		blocks = append(blocks, strings.Join(r.Notes, "\n")+"\n")
	}
	return []byte(strings.Join(blocks, "\n"))
}

func (t Table) text(compared bool) string {
	lines := make([]string, len(t.Rows)+1)
	for _, c := range t.columns(compared) {
		width := 0
		for i := range c.cells {
			if c.foreign {
				c.cells[i] = text.Terminal(text.Cut(c.cells[i], maxName))
			}
			width = max(width, utf8.RuneCountInString(c.cells[i]))
		}
		if !c.right {
			width = -width // which pads on the right
		}
		for i, cell := range c.cells {
			lines[i] += fmt.Sprintf("  %*s", width, cell)
		}
	}
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return text.Terminal(t.Title) + "\n" + strings.Join(lines, "\n") + "\n"
}

func (t Table) markdown(compared bool) string {
	if t.hasForeignTitle {
		t.Title = text.MarkdownCode(t.Title)
	}
	lines, rule := make([]string, len(t.Rows)+1), ""
	for _, c := range t.columns(compared) {
		rule += "|---"
		if c.right {
			rule += ":"
		}
		for i, cell := range c.cells {
			if c.foreign && i > 0 && cell != "" {
				cell = text.MarkdownCode(text.Cut(cell, maxName))
			}
			lines[i] += "| " + cell + " "
		}
	}
	return fmt.Sprintf("## %s\n\n%s|\n%s|\n%s|\n", t.Title, lines[0], rule, strings.Join(lines[1:], "|\n"))
}

// JSON returns r as JSON, which is safe to show in a terminal too.
func (r Report) JSON() []byte {
	var raw, out bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(r) // it holds nothing that JSON cannot
	for _, c := range raw.String() {
		if c == '\n' || unicode.IsGraphic(c) {
			out.WriteRune(c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) { // such as C1 controls, which the encoder lets through
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.Bytes()
}
