// Package text makes untrusted strings safe for the places where otelstats writes them.
package text

import (
	"cmp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the length in bytes at which names and paths in attributes are truncated.
const MaxName = 256

// Name returns s as valid UTF-8 of at most [MaxName] bytes.
func Name(s string) string { return Cut(s, MaxName) }

// NameOrUnknown is like [Name], but returns "unknown" for an empty string.
func NameOrUnknown(s string) string { return Name(cmp.Or(s, "unknown")) }

// Cut returns s as valid UTF-8 of at most limit bytes, ending in an ellipsis if it was longer.
func Cut(s string, limit int) string {
	const ellipsis = "…"
	if !utf8.ValidString(s) { // much faster than the repair, which checks too
		s = strings.ToValidUTF8(s, string(utf8.RuneError))
	}
	if len(s) <= limit {
		return s
	}
	end := max(limit-len(ellipsis), 0)
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + ellipsis
}

// Terminal returns s on one line, with everything that a terminal would act on,
// and every invalid byte, spelled as a Go escape.
func Terminal(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		isInvalid := r == utf8.RuneError && n <= 1
		if unicode.IsGraphic(r) && !isInvalid {
			b.WriteString(s[:n])
		} else {
			quoted := strconv.Quote(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return b.String()
}

// MarkdownCode returns s as a code span that is safe inside a table cell.
// A code span, unlike backslash escapes, also stops automatic links, mentions and emoji.
func MarkdownCode(s string) string {
	if s == "" {
		return ""
	}
	// Renderers disagree on a backslash before an escaped pipe, so that pair is never written.
	s = strings.NewReplacer(`\|`, `\x5c\|`, `|`, `\|`).Replace(Terminal(s))
	longest := 0
	for backticks := range strings.FieldsFuncSeq(s, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(backticks))
	}
	if longest > 0 {
		s = " " + s + " "
	}
	fence := strings.Repeat("`", longest+1)
	return fence + s + fence
}

// Count returns n with its noun, in the plural unless n is 1.
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun
}
