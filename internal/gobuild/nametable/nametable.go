// Package nametable is the table of lock names that a hooked build leaves in its binary.
//
// The command writes the table and the library reads it, and the two may be of different
// releases. So fields and roles may be added, but none may change its meaning.
package nametable

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

// A Role says what a call does with its lock.
type Role string

// The roles.
const (
	Lock  Role = "lock"
	RLock Role = "rlock"
	// Release is an unlock in a function that takes no lock, and so acts for its caller.
	Release Role = "release"
)

// A Call is one call of a lock's method.
type Call struct {
	Line int    `json:"line"`
	Role Role   `json:"role"`
	Name string `json:"name,omitempty"` // of the lock, if the source tells it
}

// A Table lists the calls in each file. A key is the file's path as stack traces give it, or an end of that path.
type Table map[string][]Call

// Encode returns t as one word, which needs no quoting on a command line.
func (t Table) Encode() string {
	data, _ := json.Marshal(t) // cannot fail for strings and numbers
	return base64.RawURLEncoding.EncodeToString(data)
}

// Decode is the inverse of [Table.Encode]. An empty string is an empty table.
func Decode(encoded string) (Table, error) {
	if encoded == "" {
		return nil, nil
	}
	var t Table
	decoder := json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(encoded)))
	if err := decoder.Decode(&t); err != nil {
		return nil, fmt.Errorf("reading the table of lock names: %w", err)
	}
	return t, nil
}

// At returns the calls on one line.
func (t Table) At(file string, line int) (calls []Call) {
	for shorter := true; shorter && t[file] == nil; {
		_, file, shorter = strings.Cut(file, "/")
	}
	for _, call := range t[file] {
		if call.Line == line {
			calls = append(calls, call)
		}
	}
	return calls
}

// NameAt returns the name of the lock that a line takes in the given role.
// It returns "" if the source does not tell, or if the line takes several locks alike.
func (t Table) NameAt(file string, line int, role Role) string {
	var name string
	for _, call := range t.At(file, line) {
		if call.Role != role {
			continue
		}
		if call.Name == "" || name != "" && name != call.Name {
			return ""
		}
		name = call.Name
	}
	return name
}
