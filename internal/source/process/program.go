package process

import (
	"path"
	"regexp"
	"strings"
)

// These programs only start others, so no service is named after them if there is a better name.
var (
	shells         = regexp.MustCompile(`^(a|ba|da|k|z)?sh$|^busybox$`)
	commandRunners = regexp.MustCompile(`^(env|sudo|su|runuser|setpriv|gosu|su-exec|nice|ionice|nohup|setsid|stdbuf|taskset|time|timeout|` +
		`chroot|unshare|nsenter|tini(-static)?|dumb-init|docker-init|otelstats)$`)
	scriptRunners = regexp.MustCompile(`^((npm|npx|pnpm|yarn)(-cli)?(\.c?js)?|nodemon(\.js)?|bundle|poetry|pipenv|uv)$|entrypoint`)
)

func isWrapper(program string) bool {
	return shells.MatchString(program) || commandRunners.MatchString(program) || scriptRunners.MatchString(program)
}

// supervisors have a JIT themselves, and start unrelated services.
var supervisors = regexp.MustCompile(`^(supervisord|circusd|supervisor\.supervisord|honcho|foreman|PM2|pm2(-runtime)?)$`)

// A commandSyntax tells how an interpreter's command line names its program.
// No other argument may be taken for that name, since arguments hold secrets.
type commandSyntax struct {
	// inline matches an option after which there is no program to name, and valued one whose value is the next argument.
	inline, valued *regexp.Regexp
	// plain matches the short options that are known to leave the next argument alone.
	plain *regexp.Regexp
	// names matches an option whose value is the program. That is its last group, or else the next argument.
	names *regexp.Regexp
	// ignored, if not empty, is a word that can come before the options.
	ignored string
	// program matches what is taken for a program even after an option that is not known, and so might be its value.
	program *regexp.Regexp
}

var (
	pythonSyntax = &commandSyntax{
		inline:  regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*c`),
		valued:  regexp.MustCompile(`^(-[bBdEiIOPqRsSuvx]*[WX]|--check-hash-based-pycs|--jit)$`),
		plain:   regexp.MustCompile(`^-([bBdEiIOPqRsSuvx]+|[WX].+)$`),
		names:   regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*m(.*)$`),
		program: regexp.MustCompile(`\.py$`),
	}
	rubySyntax = &commandSyntax{
		inline:  regexp.MustCompile(`^-[acdlnpsvwy]*e`),
		valued:  regexp.MustCompile(`^(-[acdlnpsvwy]*[CEIrX]|--(enable|disable|(ex|in)ternal-encoding|encoding))$`),
		plain:   regexp.MustCompile(`^-([acdlnpsvwySU]+|W\d?|[CEIrX].+)$`),
		program: regexp.MustCompile(`\.rb$|(^|/)s?bin/[\w.-]+$`),
	}
	nodeSyntax = &commandSyntax{
		inline:  regexp.MustCompile(`^(-e|-p|-pe|--(eval|print|run)(=.*)?)$`),
		valued:  regexp.MustCompile(`^(-r|-C|--(require|import|(experimental-)?loader|conditions|env-file|title))$`),
		program: regexp.MustCompile(`\.[cm]?[jt]s$|(^|/)\.?bin/[\w.-]+$`),
	}
	javaSyntax = &commandSyntax{
		inline: regexp.MustCompile(`^@`), // a file of arguments, which may hold the main class
		valued: regexp.MustCompile(`^(-cp|-classpath|-p|--(class-path|(upgrade-)?module-path|(add|limit)-\w+|patch-module|enable-native-access|source))$`),
		plain:  regexp.MustCompile(`^-[^-]`),
		names:  regexp.MustCompile(`^(?:-jar|-m|--module)(?:=(.*))?$`),
		// This is a source file, or a class with or without its package.
		program: regexp.MustCompile(`\.java$|^([a-z]\w*\.)*[A-Z][a-z]\w*$`),
	}
	juliaSyntax = &commandSyntax{
		inline:  regexp.MustCompile(`^(-[eE]|--(eval|print))`),
		valued:  regexp.MustCompile(`^(-[CHJLgOpt]|--load)$`),
		plain:   regexp.MustCompile(`^-([iq]|[CHJLgOpt].+)$`),
		names:   regexp.MustCompile(`^(?:-m|--module)(?:=(.*))?$`),
		program: regexp.MustCompile(`\.jl$`),
	}
	dotnetSyntax = &commandSyntax{
		valued:  regexp.MustCompile(`^--(runtimeconfig|depsfile)$`),
		ignored: "exec",
		program: regexp.MustCompile(`\.dll$`),
	}
	luaSyntax = &commandSyntax{
		inline:  regexp.MustCompile(`^-e`),
		valued:  regexp.MustCompile(`^-[jl]$`),
		program: regexp.MustCompile(`\.lua$`),
	}
)

var (
	// plainName matches what can be a service's name, as a piece of code or a password seldom can.
	plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.+-]*$`)
	// plainPath matches a path that cannot be a URL, an assignment or a piece of code.
	plainPath = regexp.MustCompile(`^[\pL\pM\pN_.+/-]+$`)
)

// programIn returns the name of the program in a command line of this runtime, or "" if it names none.
func (r *jitRuntime) programIn(args []string, executable string) string {
	isInterpreter := func(word string) bool { return r.executable != nil && r.executable.MatchString(baseName(word)) }
	if !isInterpreter(args[0]) {
		if baseName(args[0]) == executable {
			return ""
		}
		// The process has set a title, such as "puma 6.4.2 (tcp://0.0.0.0:3000)" or "node /srv/shop.js".
		if args = strings.Fields(args[0]); len(args) == 0 {
			return ""
		}
		if !isInterpreter(args[0]) {
			return plainName.FindString(baseName(plainPath.FindString(strings.Trim(args[0], "[]():"))))
		}
	}
	if r.syntax == nil {
		return ""
	}
	return plainName.FindString(baseName(r.syntax.find(args[1:])))
}

// find returns the argument that is the program.
func (s *commandSyntax) find(args []string) string {
	matches := func(pattern *regexp.Regexp, arg string) bool { return pattern != nil && pattern.MatchString(arg) }
	mayBeValue := false
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "-" || matches(s.inline, arg):
			return ""
		case matches(s.names, arg):
			if attached := s.names.FindStringSubmatch(arg)[1]; attached != "" || i+1 == len(args) {
				return attached
			}
			return args[i+1]
		case arg == s.ignored && i == 0:
		case matches(s.valued, arg):
			i, mayBeValue = i+1, false
		case strings.HasPrefix(arg, "-"):
			hasValue := strings.HasPrefix(arg, "--") && strings.Contains(arg, "=")
			mayBeValue = arg != "--" && !hasValue && !matches(s.plain, arg)
		case !mayBeValue || s.program.MatchString(arg) && !strings.ContainsAny(arg, " :=\"'"):
			return arg
		default:
			return ""
		}
	}
	return ""
}

// baseName is like [path.Base], but gives "" for a path that names nothing.
func baseName(name string) string {
	if name = path.Base(name); name == "." || name == ".." || name == "/" {
		return ""
	}
	return name
}
