// Package child runs a program as if the wrapper were not there.
//
// The hard part is to deliver each signal once. A terminal or "kill -- -PGID" signals a whole process
// group, a supervisor signals one pid, and the receiver cannot determine which it was. So the wrapper and the
// program never share a group. The program stays in the original one, with the terminal and the rest of
// its pipeline; the wrapper leaves, and passes on whatever still reaches it. A session leader cannot
// leave, so there the program gets a new group, and the terminal with it.
package child
