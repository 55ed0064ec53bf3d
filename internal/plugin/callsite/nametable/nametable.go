// Package nametable is what an instrumented build leaves in its binary about the program's source:
// which lock each call takes, and which functions only lock or unlock for their callers.
// The command writes the table, and the wait engine reads it.
package nametable

import (
	"slices"
	"strings"
	"unicode"
)

// A Role is what a call or a function does with a lock.
type Role string

// The roles of a call.
const (
	Lock  Role = "lock"
	RLock Role = "rlock"
	// Acquire is a lock that its function does not unlock, and so takes for its caller.
	Acquire Role = "acquire"
	// Release is an unlock of a lock that its function has not taken, and so ends its caller's hold.
	Release Role = "release"
)

// The roles of a whole function.
const (
	// Holds is a function that locks and unlocks for work of its own.
	Holds Role = "holds"
	// Wraps is a function that locks and unlocks around a function that its caller gives it.
	Wraps Role = "wraps"
)

// The roles of a call that makes or uses a pool, by the pool's family. The added files repeat them.
const (
	Database  Role = "database"
	Client    Role = "client"
	Semaphore Role = "semaphore"
	Group     Role = "group"
	Flight    Role = "flight"
)

// AddedFile begins the name of each file that an instrumented build adds to a package.
const AddedFile = "otelstats_added_"

// An Entry describes a call, or a function.
type Entry struct {
	Line int
	End  int // the last line of a function
	Role Role
	Name string // of the lock, if the source has one
}

// A File lists the entries for one source file.
type File []Entry

// A Table has the files by their paths, as stack traces give them.
// A file of the standard library is under its path below GOROOT/src.
type Table map[string]File

// Has reports whether a call on the line has the role.
func (f File) Has(line int, role Role) bool {
	return slices.ContainsFunc(f, func(e Entry) bool { return e.Line == line && e.Role == role })
}

// NameAt returns the name of the lock that a line takes in the given role.
// It returns "" if the source does not show it, or if the line takes several locks alike.
func (f File) NameAt(line int, role Role) string {
	var name string
	for _, e := range f {
		if e.Line != line || e.Role != role {
			continue
		}
		conflicts := name != "" && name != e.Name
		if e.Name == "" || conflicts {
			return ""
		}
		name = e.Name
	}
	return name
}

// FunctionAt returns the role of the innermost function around a line that has one, or "".
func (f File) FunctionAt(line int) Role {
	var innermost Entry
	for _, e := range f {
		if innermost.Line <= e.Line && e.Line <= line && line <= e.End {
			innermost = e
		}
	}
	return innermost.Role
}

// SoundsLikeWrapper reports whether a function is called something like withLock, RUnlock, unlockAll or release.
// It is a guess, for where the source is not known or does not decide. UnlockAccount names its object, and is none.
func SoundsLikeWrapper(function string) bool {
	words := wordsOf(function)
	if len(words) == 1 && slices.Contains([]string{"acquire", "release", "end"}, words[0]) {
		return true
	}
	if len(words) == 2 && slices.Contains([]string{"with", "in"}, words[0]) {
		if slices.Contains([]string{"tx", "transaction", "conn", "connection", "slot"}, words[1]) {
			return true
		}
	}
	i := slices.IndexFunc(words, func(word string) bool {
		return slices.Contains([]string{"lock", "unlock", "rlock", "runlock", "mutex"}, word)
	})
	if i < 0 {
		return false
	}
	if words[0] == "with" || i == len(words)-1 {
		return true
	}
	return slices.Contains([]string{"all", "and", "if", "inside", "outside", "traced", "with"}, words[i+1])
}

// wordsOf splits a name at its capitals.
func wordsOf(name string) []string {
	var spaced strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
	}
	return strings.Fields(spaced.String())
}
