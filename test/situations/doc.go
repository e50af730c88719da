// Package situations runs every command on real clusters that are not tidy. Each situation sets up a
// truth that the test knows by itself. A command passes if it gives that truth, or, where the
// situation hides it, says what it could not read and exits 3 or 4.
//
// A new command joins the table in commands_test.go, and a new situation the one of its side.
package situations
