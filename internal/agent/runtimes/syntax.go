package runtimes

import (
	"path"
	"regexp"
	"strings"
)

// A Syntax describes how an interpreter's command line names its program.
// No other argument may be mistaken for the program, since arguments hold secrets.
type Syntax struct {
	// Inline matches an option, such as -e, that replaces the program. Valued matches one that takes the next argument.
	Inline, Valued *regexp.Regexp
	// Standalone matches the short options that are known not to take the next argument.
	Standalone *regexp.Regexp
	// Names matches an option whose value is the program. The value is the pattern's group, or else the next argument.
	Names *regexp.Regexp
	// Ignored, if not empty, is a word that can come before the options.
	Ignored string
	// Program matches an argument that is taken for the program even after an unknown option, whose value it may be.
	Program *regexp.Regexp
}

var (
	// plainName matches a possible service name. Code and passwords seldom match.
	plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.+-]*$`)
	// plainPath matches a path that cannot be a URL, an assignment or a piece of code.
	plainPath = regexp.MustCompile(`^[\pL\pM\pN_.+/-]+$`)
)

// ProgramIn returns the name of the program in a command line of this runtime, or "" if it names none.
// If an argument gives the name, script is that argument.
func (r *Runtime) ProgramIn(args []string, executable string) (name, script string) {
	isInterpreter := func(word string) bool { return r.Executable != nil && r.Executable.MatchString(BaseName(word)) }
	if !isInterpreter(args[0]) {
		if BaseName(args[0]) == executable {
			return "", ""
		}
		// The process has set a title, such as "puma 6.4.2 (tcp://0.0.0.0:3000)" or "node /srv/shop.js".
		if args = strings.Fields(args[0]); len(args) == 0 {
			return "", ""
		}
		if !isInterpreter(args[0]) {
			return plainName.FindString(BaseName(plainPath.FindString(strings.Trim(args[0], "[]():")))), ""
		}
	}
	if r.Syntax == nil {
		return "", ""
	}
	script = r.Syntax.find(args[1:])
	return plainName.FindString(BaseName(script)), script
}

// find returns the argument that is the program.
func (s *Syntax) find(args []string) string {
	matches := func(pattern *regexp.Regexp, arg string) bool { return pattern != nil && pattern.MatchString(arg) }
	mayBeValue := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-" || matches(s.Inline, arg):
			return ""
		case matches(s.Names, arg):
			if attached := s.Names.FindStringSubmatch(arg)[1]; attached != "" || i+1 == len(args) {
				return attached
			}
			return args[i+1]
		case arg == s.Ignored && i == 0:
		case matches(s.Valued, arg):
			i, mayBeValue = i+1, false
		case strings.HasPrefix(arg, "-"):
			hasValue := strings.HasPrefix(arg, "--") && strings.Contains(arg, "=")
			mayBeValue = arg != "--" && !hasValue && !matches(s.Standalone, arg)
		case !mayBeValue, s.Program.MatchString(arg) && !strings.ContainsAny(arg, " :=\"'"):
			return arg
		default:
			return ""
		}
	}
	return ""
}

// BaseName is like [path.Base], but gives "" for a path that names nothing.
func BaseName(name string) string {
	if name = path.Base(name); name == "." || name == ".." || name == "/" {
		return ""
	}
	return name
}
