package juliatrace

import (
	"bytes"
	"strconv"
	"time"
)

const (
	call           = "precompile("
	statementStart = call + "Tuple{"
	yellow         = "\x1b[33m" // how Julia marks a recompilation on stderr
)

// readPrefix parses the text before "precompile(": "#= T ms =# ", "#= T =# " or "#= T;nested:N; =# ", perhaps
// after a color. It reports false if the time is malformed, or other output came between the time and the call.
func (s *Statement) readPrefix(prefix []byte) bool {
	before, isConst := bytes.CutSuffix(prefix, []byte("# const-return: "))
	s.ConstReturn = isConst
	if comment, ok := bytes.CutSuffix(before, []byte(" =# ")); ok {
		open := bytes.LastIndexByte(comment, '#')
		if open < 0 || !hasPrefix(comment[open:], "#=") || !s.readTime(comment[open+len("#="):]) {
			return false
		}
		before = comment[:open]
	}
	if hasSuffix(before, yellow) {
		s.Recompile, s.HasRecompile = true, true
	}
	return s.Timed || !hasTime(prefix)
}

func (s *Statement) readTime(comment []byte) bool {
	var rest []byte
	s.Duration, rest, s.Timed = cutMilliseconds(comment)
	if !s.Timed {
		return false
	}
	if string(rest) == " ms" {
		s.HasRecompile = true // every version that prints the unit also marks recompilations
	} else if level, ok := bytes.CutPrefix(rest, []byte(";nested:")); ok {
		return s.readLevel(level)
	}
	return len(rest) == 0 || rest[0] == ' ' || rest[0] == ';'
}

// readSuffix parses the text after the closing parenthesis, and ignores unknown tags.
// It reports false if the fork's trailer is truncated or malformed.
func (s *Statement) readSuffix(after []byte) bool {
	if len(after) == 0 {
		return true
	}
	has := func(tag string) bool { return bytes.Contains(after, []byte(tag)) }
	if has("# recompile") {
		s.Recompile, s.HasRecompile = true, true
	}
	s.ConstReturn = s.ConstReturn || has("const-return")
	s.Nested = s.Nested || has("# nested")

	_, trailer, ok := bytes.Cut(after, []byte("#= {"))
	if !ok {
		return true
	}
	trailer, _, ok = bytes.Cut(trailer, []byte("} =#"))
	if !ok {
		return false
	}
	if _, level, ok := bytes.Cut(trailer, []byte(`"nested_levels":`)); ok && !s.readLevel(level) {
		return false
	}
	if _, wait, ok := bytes.Cut(trailer, []byte(`"codegen_waiting_time":`)); ok {
		s.Wait, _, s.HasWait = cutMilliseconds(wait)
		return s.HasWait
	}
	return true
}

func (s *Statement) readLevel(text []byte) bool {
	text = bytes.TrimLeft(text, " ")
	level, err := strconv.ParseUint(string(text[:digits(text)]), 10, 31)
	s.Level, s.HasLevel, s.Nested = int(level), true, s.Nested || level > 0
	return err == nil
}

// cutMilliseconds reads a padded decimal number exactly. Its point may be a comma, as C prints it in some locales.
func cutMilliseconds(s []byte) (d time.Duration, rest []byte, ok bool) {
	const maxDigits = 10 // 115 days
	s = bytes.TrimLeft(s, " ")
	n := digits(s)
	if n == 0 || n > maxDigits {
		return 0, s, false
	}
	for _, c := range s[:n] {
		d = d*10 + time.Duration(c-'0')*time.Millisecond
	}
	s = s[n:]
	if len(s) > 1 && bytes.ContainsAny(s[:1], ".,") && digits(s[1:2]) == 1 {
		n = 1 + digits(s[1:])
		unit := time.Millisecond
		for _, c := range s[1:n] {
			unit /= 10
			d += time.Duration(c-'0') * unit
		}
		s = s[n:]
	}
	return d, s, true
}

func digits(s []byte) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// hasTime reports whether text holds the time prefix of a statement.
func hasTime(text []byte) bool {
	_, comment, ok := bytes.Cut(text, []byte("#="))
	if !ok {
		return false
	}
	_, rest, ok := cutMilliseconds(comment)
	endsTime := hasPrefix(rest, " ms =#") || hasPrefix(rest, " =#") || hasPrefix(rest, ";nested:")
	return ok && endsTime
}
