package juliatrace

import "github.com/otelstatsgo/otelstats-go/internal/lines"

type chars interface{ string | []byte }

// A quote is a way of writing an odd name. Names are the only place for newlines or stray brackets.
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
		case s[i] == '\\' && q == varQuote && (next == '\\' || next == '"'):
			i++
		case s[i] != '"':
		case q == symbolQuote:
			if next == ')' && (i+2 == len(s) || s[i+2] == ',' || s[i+2] == ')' || s[i+2] == '}') {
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
	depth       int32 // of open brackets, that one included
	quote       quote // the name that is open
	symbolDepth int32 // the depth inside the last Symbol("..."), or 0
}

type outcome int

const (
	closed      outcome = iota
	insideName          // the line ends within a name
	broken              // the line ends elsewhere, or the brackets do not match
	interrupted         // another statement begins
)

// steps gives each byte's change to the depth. Those that need a closer look take it below zero,
// so that the loop over all the others has a single branch, and one that is easy to predict.
var steps = [256]int32{'{': 1, '}': -1, '(': look, ')': look, '"': look, '\'': look}

// packed counts opening braces in its low byte, and above that closing ones, or 16 for a byte that needs a look.
var packed = [256]int32{'{': 1, '}': 1 << 8, '(': 16 << 8, ')': 16 << 8, '"': 16 << 8, '\'': 16 << 8}

const look = -2 * lines.MaxLine

// skipPlain returns the index of the next byte that needs a look, or of the brace that closes everything.
func (s *scanner) skipPlain(line []byte, i int) int {
	depth := s.depth
	// Where eight bytes cannot reach zero, their order does not matter.
	for ; i+8 <= len(line); i += 8 {
		b := line[i : i+8]
		sum := packed[b[0]] + packed[b[1]] + packed[b[2]] + packed[b[3]] + packed[b[4]] + packed[b[5]] + packed[b[6]] + packed[b[7]]
		if sum>>8 >= min(depth, 16) {
			break
		}
		depth += sum&0xff - sum>>8
	}
	for j, c := range line[i:] {
		next := depth + steps[c]
		if next <= 0 {
			s.depth = depth
			return i + j
		}
		depth = next
	}
	s.depth = depth
	return len(line)
}

// scan goes on from line[at]. It returns the index of the closing parenthesis, or of an interrupting one.
func (s *scanner) scan(line []byte, at int) (int, outcome) {
	for i := at; ; i++ {
		if s.quote != unquoted {
			if i = closingQuote(line, i, s.quote); i < 0 {
				return len(line), insideName
			}
			s.quote = unquoted
			continue
		}
		if i = s.skipPlain(line, min(i, len(line))); i == len(line) {
			return len(line), broken
		}
		switch line[i] {
		case '"':
			if s.quote = quoteAfter(line[:i]); s.quote == symbolQuote {
				s.symbolDepth = s.depth
			}
		case '\'': // a character, such as '}'
			if i+2 < len(line) && line[i+2] == '\'' {
				i += 2
			}
		case '(':
			if i >= len(call) && line[i-1] == 'e' && hasPrefix(line[i+1-len(call):], lines.StatementStart) {
				return i, interrupted
			}
			s.depth++
		default:
			if s.depth--; s.depth == 0 && line[i] == ')' {
				return i, closed
			} else if s.depth == 0 {
				return i, broken
			}
		}
	}
}

func hasPrefix[S chars](s S, prefix string) bool {
	return len(s) >= len(prefix) && string(s[:len(prefix)]) == prefix
}

func hasSuffix[S chars](s S, suffix string) bool {
	return len(s) >= len(suffix) && string(s[len(s)-len(suffix):]) == suffix
}
