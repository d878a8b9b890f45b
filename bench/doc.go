// Package bench has the benchmarks of the whole path, each beside its floor or
// its peer. docs/performance.md says how to run them, and what they showed.
package bench
