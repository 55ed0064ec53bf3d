package nametable

import (
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// An Index is a [Table] as one word, which needs no quoting on a command line. It is searched
// in place, so a large table adds nothing to a program's startup time, and gives its collector nothing to scan.
//
// Each file is ":PATH.ENTRIES", with both parts in base64. Each entry is a line: "LINE END ROLE NAME".
// Indexes can be joined end to end.
type Index string

var encoding = base64.RawURLEncoding

// Index returns t as an Index.
func (t Table) Index() Index {
	var index strings.Builder
	for _, path := range slices.Sorted(maps.Keys(t)) {
		var lines []byte
		for _, e := range t[path] {
			fields := []string{strconv.Itoa(e.Line), strconv.Itoa(e.End), string(e.Role), e.Name}
			lines = append(lines, strings.Join(fields, " ")+"\n"...)
		}
		index.WriteString(heading(path) + encoding.EncodeToString(lines))
	}
	return Index(index.String())
}

func heading(path string) string {
	return ":" + encoding.EncodeToString([]byte(path)) + "."
}

// File returns the entries for a file that a stack trace names.
func (x Index) File(path string) File {
	_, rest, found := strings.Cut(string(x), heading(path))
	if i := strings.LastIndex("/"+path, "/src/"); !found && i >= 0 {
		_, rest, _ = strings.Cut(string(x), heading(path[i+len("src/"):]))
	}
	encoded, _, _ := strings.Cut(rest, ":")
	return decodeFile(encoded)
}

// decodeFile skips what it cannot read. Such a lock is named after its call site.
func decodeFile(encoded string) File {
	var file File
	lines, _ := encoding.DecodeString(encoded)
	for line := range strings.Lines(string(lines)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		if len(fields) < 4 {
			continue
		}
		first, _ := strconv.Atoi(fields[0])
		last, _ := strconv.Atoi(fields[1])
		file = append(file, Entry{Line: first, End: last, Role: Role(fields[2]), Name: fields[3]})
	}
	return file
}
