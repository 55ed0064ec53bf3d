package juliatrace

import "strings"

type chars interface{ string | []byte }

// A quote is a way of writing an unusual name. Names are the only place for newlines or stray brackets.
type quote uint8

const (
	unquoted    quote = iota
	varQuote          // var"name": Julia 1.12 escapes quotes in it, 1.10 does not
	symbolQuote       // Symbol("name"): Julia 1.10 escapes nothing
)

func quoteAfter[S chars](before S) quote {
	if hasSuffix(before, "Symbol(") {
		return symbolQuote
	}
	return varQuote
}

// closingQuote returns the index of the quote that ends a name, or -1.
// As a name can hold bare quotes, only one that is followed by what can follow a name counts.
func closingQuote[S chars](s S, from int, q quote) int {
	for i := from; i < len(s)-1; i++ {
		switch next := s[i+1]; {
		case s[i] == '\\' && q == varQuote && strings.IndexByte(`\"`, next) >= 0:
			i++
		case s[i] != '"':
		case q == symbolQuote:
			endsArgument := i+2 >= len(s) || strings.IndexByte(",)}", s[i+2]) >= 0
			if next == ')' && endsArgument {
				return i
			}
		case next == ',', next == ')', next == '}', next == '{', next == '.', next == '<', next == '>',
			next == ' ' && hasPrefix(s[i+1:], " where "):
			return i
		}
	}
	return -1
}

// A scanner finds the parenthesis that closes "precompile(".
type scanner struct {
	depth       int   // of open brackets, that one included
	quote       quote // the name that is open
	symbolDepth int   // the depth inside the last Symbol("..."), or 0
}

type outcome int

const (
	closed      outcome = iota
	insideName          // the line ends within a name
	broken              // the line ends elsewhere, or the brackets do not match
	interrupted         // another statement begins
)

// scan continues from line[at]. It returns the index of the closing parenthesis, or of an interrupting one.
func (s *scanner) scan(line []byte, at int) (int, outcome) {
	for i := at; ; i++ {
		if s.quote != unquoted {
			i = closingQuote(line, i, s.quote)
			if i < 0 {
				return len(line), insideName
			}
			s.quote = unquoted
			continue
		}
		for i < len(line) && !isSyntax[line[i]] {
			i++
		}
		if i >= len(line) {
			return len(line), broken
		}
		switch line[i] {
		case '"':
			s.quote = quoteAfter(line[:i])
			if s.quote == symbolQuote {
				s.symbolDepth = s.depth
			}
		case '\'': // a character, such as '}'
			if i+2 < len(line) && line[i+2] == '\'' {
				i += 2
			}
		case '{':
			s.depth++
		case '(':
			if hasSuffix(line[:i+1], call) && hasPrefix(line[i+1-len(call):], statementStart) {
				return i, interrupted
			}
			s.depth++
		case '}', ')':
			s.depth--
			if s.depth == 0 && line[i] == ')' {
				return i, closed
			} else if s.depth == 0 {
				return i, broken
			}
		}
	}
}

// isSyntax marks the bytes that scan must examine.
var isSyntax = [256]bool{'{': true, '}': true, '(': true, ')': true, '"': true, '\'': true}

func hasPrefix[S chars](s S, prefix string) bool {
	return len(s) >= len(prefix) && string(s[:len(prefix)]) == prefix
}

func hasSuffix[S chars](s S, suffix string) bool {
	return len(s) >= len(suffix) && string(s[len(s)-len(suffix):]) == suffix
}
