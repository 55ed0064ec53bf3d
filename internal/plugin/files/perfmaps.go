package files

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/sniff"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
)

func newPerfMapParser(s *session, f *format) func() error {
	r := perfmap.NewReader(&s.in)
	var entry perfmap.Entry
	runtime, isFirst := "", true
	return func() (err error) {
		if entry, err = r.Next(); err != nil {
			return err
		}
		if isFirst { // even if it is skipped
			runtime, isFirst = perfMapRuntime(&entry), false
		}
		if s.accept(f, 1) && IsCompiledCode(&entry) {
			s.items.Code(runtime, &entry)
		}
		return nil
	}
}

// perfMapDialects identifies runtimes by how they name the first entry of a map.
var perfMapDialects = [...]struct {
	runtime string
	name    lines.Pattern
}{
	{"ruby", lines.Pattern{Expr: `^(\[JIT\] |zjit::|[YZ]JIT)`}},
	{"node", lines.Pattern{Expr: `^(JS|Builtin|BytecodeHandler|LazyCompile|Function|Script|Eval|RegExp|Stub):`}},
	{"cpython", lines.Pattern{Expr: `^py::`}},
	{"jvm", lines.Pattern{Expr: `\b(java|jdk|sun)\.\w+\.|^(Interpreter|flush_icache_stub|StubRoutines.*)$`}},
}

// perfMapRuntime returns the jit.name that the first entry of a map suggests, or "".
func perfMapRuntime(first *perfmap.Entry) string {
	for i := range perfMapDialects {
		if dialect := &perfMapDialects[i]; dialect.name.Regexp().MatchString(first.Name) {
			return dialect.runtime
		}
	}
	return ""
}

// IsCompiledCode reports whether an entry was produced by a JIT. Of Node's bytes, about a twentieth are.
// It runs for each entry, where a regular expression would take nine tenths of the time of reading a map.
func IsCompiledCode(entry *perfmap.Entry) bool {
	name := entry.Name
	if kind, rest, ok := strings.Cut(name, ":"); ok {
		switch kind {
		case "Builtin", "BytecodeHandler": // Node's own code
			return false
		case "JS", "LazyCompile", "Function", "Script", "Eval":
			return !strings.HasPrefix(rest, "~") // its bytecode
		case "py":
			return !strings.HasPrefix(rest, ":") // CPython's trampolines
		}
	}
	isNodePattern := strings.HasPrefix(name, "RegExp.> ") // bytecode too
	isJVMStub := name == "Interpreter" || name == "flush_icache_stub" ||
		strings.HasPrefix(name, "StubRoutines") || strings.HasPrefix(name, "I2C/C2I adapters")
	return !isNodePattern && !isJVMStub
}

// looksLikeAddress matches a number that is too long for a pid or a short commit hash.
var looksLikeAddress = lines.Pattern{Expr: `^\s*(0[xX][[:xdigit:]]+|[[:xdigit:]]{8,}) `}

// matchPerfMap needs more than a first line, since many log lines begin with two words that are valid hex.
// The evidence is a known kind of name, the file's name, or one entry that begins about where another ends.
func matchPerfMap(h head) sniff.Match {
	const nearby, maxOtherLines = 4 << 10, 1
	if h.forced {
		return sniff.Yes
	}
	text := h.bytes
	if !h.final || len(text) == lines.HeadSize { // the last line may be incomplete
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	if first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte(" ")); bytes.ContainsFunc(first, isNotHex) {
		return sniff.No // as nearly all other inputs, and without allocating a reader
	}
	var entries []perfmap.Entry
	otherLines := 0
	for r := perfmap.NewReader(lines.NewReader(bytes.NewReader(text))); ; {
		entry, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return matchInconclusivePerfMap(h, entries, otherLines)
		case strings.HasSuffix(h.path, ".map") && err == nil, strings.HasSuffix(h.path, ".map") && !lines.Whole(text):
			return sniff.Yes
		case err != nil && len(entries) == 0, err != nil && otherLines == maxOtherLines:
			return sniff.No
		case err != nil:
			otherLines++
			continue
		case len(entries) == 0 && perfMapRuntime(&entry) != "":
			return sniff.Yes
		}
		for _, earlier := range entries {
			end := earlier.Address + uint64(earlier.Size)
			if earlier.Size > 0 && entry.Address >= end && entry.Address-end < nearby {
				return sniff.Yes
			}
		}
		entries = append(entries, entry)
	}
}

// matchInconclusivePerfMap decides on a head whose lines gave no evidence either way.
func matchInconclusivePerfMap(h head, entries []perfmap.Entry, otherLines int) sniff.Match {
	switch {
	case otherLines > 0:
		return sniff.No
	case !h.final:
		return sniff.Undecided
	case len(entries) == 0, len(entries) > 1 && entries[0].Address == entries[1].Address:
		return sniff.No
	}
	address := bytes.TrimSpace(looksLikeAddress.Regexp().Find(h.bytes))
	if isDecimal := len(bytes.Trim(address, "0123456789")) == 0; !isDecimal { // as a date or a time would be
		return sniff.Yes
	}
	return sniff.No
}

func isNotHex(r rune) bool {
	return !strings.ContainsRune("0123456789abcdefABCDEFxX", r)
}
