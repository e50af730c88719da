// Package compat holds tests that take the built binary to secured, old and unusual clusters, and
// to servers that are none. Those that start clusters of their own run with `make compat`.
package compat
