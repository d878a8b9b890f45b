// Package native loads a verbs library at run time, without cgo, and calls it.
// All use of unsafe for verbs is here.
package native
